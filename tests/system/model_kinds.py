"""Each kind of limit in exact fractions, written from the manual. Times are seconds.

A limit's `start` gives a full bucket of its kind. A wait of None is for ever.
"""

from calendar import monthrange
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cache
from math import ceil, floor
from zoneinfo import ZoneInfo

MICRO = Fraction(1, 10**6)
MAX_DEBT = 10**15
MAX_USED = 2 * 10**15


@dataclass(frozen=True)
class Limit:
    capacity: int
    refill: Decimal
    period: Decimal = Decimal(1)

    @property
    def rate(self):
        return Fraction(self.refill) / Fraction(self.period)

    @property
    def grain(self):
        """What a level is rounded down to on moving to this limit."""
        return Fraction(1, (self.rate * MICRO).denominator if self.refill else 10**18)

    @property
    def fits(self):
        return max((self.rate * MICRO).as_integer_ratio()) < 2**63

    def start(self, time):
        return Bucket(self, time, Fraction(self.capacity))


@dataclass
class Bucket:
    limit: Limit
    time: Fraction
    level: Fraction
    set_aside: Fraction = Fraction(0)

    def gain(self, tokens):
        overflow = max(self.level + tokens - self.limit.capacity, 0)
        self.level += tokens - overflow
        self.set_aside = max(self.set_aside - overflow, 0)

    def advance(self, time):
        self.gain((time - self.time) * self.limit.rate)
        self.time = time

    def move_to(self, limit):
        level = floor(self.level / limit.grain) * limit.grain
        aside = ceil(self.set_aside / limit.grain) * limit.grain
        spent, debt = self.limit.capacity - max(level, 0), max(-level, 0)
        brought_back = min(max(limit.capacity - self.limit.capacity, 0), aside)
        cut = max(spent - limit.capacity, 0)
        self.level = limit.capacity - (spent + brought_back - cut) - debt
        self.set_aside = aside - brought_back + cut
        self.limit = limit

    def begin(self):
        pass

    def time_to_gain(self, tokens):
        if tokens <= 0:
            return 0
        return ceil(tokens / self.limit.rate / MICRO) * MICRO if self.limit.refill else None

    def wait_for(self, tokens):
        return None if tokens > self.limit.capacity else self.time_to_gain(tokens - self.level)

    def take(self, tokens, delay=0):
        self.level = max(self.level - tokens, -MAX_DEBT)
        return self.limit, self.limit.capacity - self.level

    def refund(self, tokens):
        tokens = min(tokens, self.spent)
        self.gain(tokens)
        return tokens

    def release(self, receipt, age, tokens):
        limit, lacked = receipt
        grain = self.limit.grain
        at_old_rate = floor((lacked - age * limit.rate) / grain) * grain
        at_new_rate = floor(lacked / grain) * grain - age * self.limit.rate
        self.gain(max(min(tokens, at_old_rate, at_new_rate), 0))

    @property
    def spent(self):
        return ceil(self.limit.capacity - self.level + self.set_aside)

    @property
    def expires_after(self):
        return self.time_to_gain(self.limit.capacity - self.level + self.set_aside)

    def describe(self):
        whole = floor(self.level)
        state = {"remaining": max(whole, 0), "reset_after": self.wait_for(self.limit.capacity)}
        return state | ({"debt": -whole} if whole < 0 else {})


@dataclass(frozen=True)
class QuotaLimit:
    capacity: int
    resets: str
    time_zone: str = "UTC"
    reset_day: int | None = None

    @property
    def fits(self):
        return self.resets == "month" or self.reset_day is None

    def start(self, time):
        return Quota(self, time)

    def first_days(self, today):
        """Of the period that has that day in it, and of the next."""
        if self.resets == "day":
            return today, today + timedelta(1)
        if self.resets == "week":
            monday = today - timedelta(today.weekday())
            return monday, monday + timedelta(7)
        if self.resets == "year":
            return date(today.year, 1, 1), date(today.year + 1, 1, 1)
        months = [divmod(today.year * 12 + today.month + n, 12) for n in (-2, -1, 0)]
        days = [
            date(y, m + 1, min(self.reset_day or 1, monthrange(y, m + 1)[1])) for y, m in months
        ]
        return days[1:] if days[1] <= today else days[:2]

    def period_at(self, time):
        """Its first second, and that of the next period."""
        second, zone = floor(time), ZoneInfo(self.time_zone)
        local = datetime.fromtimestamp(second, zone)
        length = {"second": 1, "minute": 60, "hour": 3600}.get(self.resets)
        if length:
            start = second - (local.minute * 60 + local.second) % length
            return start, first_second_after(second, zone, length)
        first, following = self.first_days(local.date())
        return first_second_of(first, zone), first_second_of(following, zone, second)


@cache
def first_second_of(day, zone, after=None):
    """Found by walking the clock, in the quarter hours on which zones have changed since 1980."""
    second = (day - date(1970, 1, 1)).days * 86400 - 15 * 3600
    second = second if after is None else max(second, after // 900 * 900 + 900)
    while datetime.fromtimestamp(second, zone).date() < day:
        second += 900
    return second


def first_second_after(second, zone, length):
    """When the clocks next show the start of a second, minute or hour, or jump past one."""

    def shown(at):
        return at + datetime.fromtimestamp(at, zone).utcoffset().total_seconds()

    step = min(length, 900)
    at = second // step * step + step
    while shown(at) % length and shown(at) // length <= shown(at - 1) // length:
        at += step
    return at


@dataclass
class Quota:
    limit: QuotaLimit
    time: Fraction
    used: int = 0
    previous: int = 0
    end: int = 0
    next_end: int = 0

    def advance(self, time):
        self.time = time

    def move_to(self, limit):
        self.limit = limit

    def begin(self):
        if self.time >= self.end:
            start, end = self.limit.period_at(self.time)
            self.previous, self.used = self.used * (self.end >= start), 0
            self.end, self.next_end = end, self.limit.period_at(end)[1]

    def wait_for(self, tokens):
        if tokens > self.limit.capacity:
            return None
        return 0 if self.used + tokens <= self.limit.capacity else self.end - self.time

    def take(self, tokens, delay=0):
        self.used = min(self.used + tokens, MAX_USED)
        return self.end

    def refund(self, tokens):
        tokens = min(tokens, self.used)
        self.used -= tokens
        return tokens

    def release(self, receipt, age, tokens):
        self.refund(tokens * (receipt == self.end))

    @property
    def spent(self):
        return self.used if self.time < self.end else 0

    @property
    def expires_after(self):
        return (
            self.next_end if self.used else self.end if self.previous else self.time
        ) - self.time

    def describe(self):
        return {
            "remaining": max(self.limit.capacity - self.used, 0),
            "reset_after": self.end - self.time,
            "used": self.used,
            "resets_at": self.end,
        }


@dataclass(frozen=True)
class WindowLimit:
    capacity: int
    window: Decimal
    fits = True

    def start(self, time):
        return Window(self, time)


@dataclass(frozen=True)
class LeaseLimit:
    capacity: int
    lease: Decimal
    fits = True

    @property
    def window(self):
        return self.lease

    def start(self, time):
        return Window(self, time)


@dataclass
class Window:
    limit: WindowLimit | LeaseLimit
    time: Fraction
    takes: dict = field(default_factory=dict)  # tokens by time

    def time_left(self, taken_at):
        return taken_at + Fraction(self.limit.window) - self.time

    def advance(self, time):
        self.time = time
        self.begin()

    def move_to(self, limit):
        self.limit = limit

    def begin(self):
        self.takes = {at: n for at, n in sorted(self.takes.items()) if n and self.time_left(at) > 0}

    @property
    def queue(self):
        return max([self.time, *self.takes]) - self.time

    def wait_for(self, tokens):
        if tokens > self.limit.capacity:
            return None
        wait, lacking = 0, self.spent + tokens - self.limit.capacity
        for at, taken in self.takes.items():
            wait, lacking = self.time_left(at) if lacking > 0 else wait, lacking - taken
        return max(wait, self.queue) if tokens > 0 else wait

    def take(self, tokens, delay=0):
        at = self.time + delay
        self.takes[at] = self.takes.get(at, 0) + min(tokens, MAX_USED - self.spent)
        self.begin()
        return at

    def take_out(self, at, tokens):
        tokens = min(tokens, self.takes.get(at, 0))
        self.takes[at] = self.takes.get(at, 0) - tokens
        self.begin()
        return tokens

    def refund(self, tokens):
        refunded = 0
        for at in sorted(self.takes, reverse=True):
            refunded += self.take_out(at, tokens - refunded)
        return refunded

    def release(self, receipt, age, tokens):
        self.take_out(receipt, tokens)

    @property
    def spent(self):
        return sum(self.takes.values())

    @property
    def expires_after(self):
        return self.time_left(max(self.takes)) if self.takes else 0

    def describe(self):
        remaining = 0 if self.queue else max(self.limit.capacity - self.spent, 0)
        return {"remaining": remaining, "reset_after": self.expires_after, "used": self.spent}
