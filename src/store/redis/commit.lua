-- Runs commits, each all or nothing. commit.h describes them, and hot.h the hot values.
--
-- ARGV is a digit of flags for each key, and a mark. Then come three for each key: the guess, the
-- new value and its time to live. A commit of takes is alone, and adds its demands and its writer.
--
-- The reply has an index and the value for each wrong guess; the index is negative if this call
-- marked the value. For takes that were run it is 0, the time, a digit for each demand, and each
-- key's value before and after.
local ENDS_COMMIT, MARKS_IF_WRONG = 1, 2
local MAX_VALUE, HOT, GENERATION_END, HEAD, TAKE = 5054, 0xBF, 9, 63, 20
local FOREIGN = '?' -- can be nobody's guess

local function has_whole_takes(value)
  local bytes = #value >= HEAD and #value - HEAD - struct.unpack('<H', value, HEAD - 1) or -1
  return bytes >= 0 and bytes % TAKE == 0
end

local values, demands = redis.call('MGET', unpack(KEYS)), ARGV[3 * #KEYS + 3]
local wrong, first, right = {}, 1, true
for i = 1, #KEYS do
  local flags, held, guess = ARGV[1]:byte(i) % 4, values[i], ARGV[3 * i]
  if not held then
    held = redis.call('EXISTS', KEYS[i]) == 1 and FOREIGN or ''
  elseif held == '' or #held > MAX_VALUE then
    held = FOREIGN
  end
  local will_do = held == guess
  if demands then
    local head = ARGV[3 * i + 1]
    values[i] = held
    will_do = will_do or head == '' or (held:sub(1, GENERATION_END) == head:sub(1, GENERATION_END)
      and held:byte(-1) < 128 and #held + 2 * TAKE <= MAX_VALUE and has_whole_takes(held))
  end
  if not will_do then
    local marks = flags >= MARKS_IF_WRONG and #held > 1 and held:byte(1) == guess:byte(1)
      and held:byte(-1) < 128 and not (demands and held:byte(1) == HOT)
    if marks then
      redis.call('APPEND', KEYS[i], ARGV[2])
    end
    wrong[#wrong + 1] = marks and -i or i
    wrong[#wrong + 1] = marks and held .. ARGV[2] or held
    right = false
  end
  if flags % 2 == ENDS_COMMIT and not demands then
    for j = first, right and i or 0 do
      local value, ttl = ARGV[3 * j + 1], ARGV[3 * j + 2]
      if value == ARGV[3 * j] then
      elseif value == '' then redis.call('DEL', KEYS[j])
      elseif ttl == '0' then redis.call('SET', KEYS[j], value)
      else redis.call('PSETEX', KEYS[j], ttl, value) end
    end
    first, right = i + 1, true
  end
end
if not demands or not right then
  return wrong
end

-- Takes.

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

-- The sender's head stands for all up to the last take that it saw, if that is still there.
local function shorten(held, guess, head)
  if held == guess then
    return head
  end
  local _, seen = held:find(guess:sub(-TAKE), GENERATION_END, true)
  return seen and head .. held:sub(seen + 1) or held
end

local function level_of(value)
  local level, rate, capacity, at, ends, _, _, length, record =
    struct.unpack('<ddddddI4H', value, GENERATION_END + 1)
  if now >= ends then
    return -1
  end
  for position = record + length, #value, TAKE do
    local taken_at, tokens = struct.unpack('<dd', value, position)
    level = math.min(level + math.max(taken_at - at, 0) * rate, capacity) - tokens
    at = math.max(at, taken_at)
  end
  return math.min(level + math.max(now - at, 0) * rate, capacity)
end

local before, levels, taken = {}, {}, {}
for i = 1, #KEYS do
  local head = ARGV[3 * i + 1]
  before[i] = head == '' and values[i] or shorten(values[i], ARGV[3 * i], head)
  levels[i], taken[i] = head == '' and -1 or level_of(before[i]), 0
end

local grants, position, keys, tokens = {}, 1, {}, {}
while position <= #demands do
  local count, fits = demands:byte(position), true
  position = position + 1
  for n = 1, count do
    keys[n], tokens[n], position = struct.unpack('<Hd', demands, position)
    fits = fits and taken[keys[n]] + tokens[n] <= levels[keys[n]]
  end
  for n = 1, fits and count or 0 do
    taken[keys[n]] = taken[keys[n]] + tokens[n]
  end
  grants[#grants + 1] = fits and '1' or '0'
end

local reply = {0, now, table.concat(grants)}
for i = 1, #KEYS do
  if taken[i] > 0 then
    local ttl = ARGV[3 * i + 2]
    values[i] = before[i] .. struct.pack('<dd', now, taken[i]) .. ARGV[3 * #KEYS + 4]
    if ttl == '0' then redis.call('SET', KEYS[i], values[i])
    else redis.call('PSETEX', KEYS[i], ttl, values[i]) end
  end
  reply[2 * i + 2], reply[2 * i + 3] = before[i], values[i]
end
return reply
