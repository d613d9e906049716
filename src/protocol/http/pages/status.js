// Callers choose user names, so whatever the daemon sends goes into the page as text only.

const POLL_MS = 1000;
const TIMEOUT_MS = 10000;
const PLOT_MS = 60000;
const LEADERS = 10;
const MAX_TOKENS = 1e15;

// These count checks too, but are not policies, and `explain` does not know them.
const UNNAMED = new Map([
  ["(own)", "limits that requests bring"],
  ["(throttle)", "CL.THROTTLE"],
]);

const page = {
  token: sessionStorage.getItem("token"),
  // Set by a refusal, so that an open tab does not add to the error counts every second.
  needs: null,
  generation: null,
  policies: {},
  groups: new Map(),
  plots: new Map(),
  leaders: "",
  lookups: 0,
};

const $ = (selector, within = document) => within.querySelector(selector);
const clone = (template) => $(template).content.firstElementChild.cloneNode(true);

function fill(element, texts) {
  for (const [selector, text] of Object.entries(texts)) $(selector, element).textContent = text;
}

// Words and numbers.

const exact = (number) => number.toLocaleString("en", { maximumFractionDigits: 6 });
const rough = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;

function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [0.001, "ms"];
  return `${Number((seconds / size).toFixed(1))} ${unit}`;
}

function describeKind({ refill, period, resets, time_zone, reset_day, window, lease }) {
  if (resets) return `per ${resets}${reset_day > 1 ? ` from day ${reset_day}` : ""} (${time_zone})`;
  if (window) return `in any ${duration(window)}`;
  if (lease) return `at a time, lease ${duration(lease)}`;
  return `refill ${refill ? `${exact(refill)} per ${duration(period)}` : "none"}`;
}

function describeLimit(limit) {
  const [capacity, kind] = [exact(limit.capacity), describeKind(limit)];
  const parts = ["refill" in limit ? `capacity ${capacity}, ${kind}` : `${capacity} ${kind}`];
  if (limit.block) parts.push(`blocks for ${limit.block.map(duration).join(" / ")}`);
  if (limit.plans) parts.push(`plans ${Object.keys(limit.plans).join(" / ")}`);
  if (limit.shadow) parts.push("shadow");
  return parts.join(", ");
}

// A group has no plot, since its checks count under its members. Their cards name it.
function describePolicy(name) {
  const groups = page.groups.get(name);
  return describeLimit(page.policies[name]) + (groups ? `; part of ${groups.join(", ")}` : "");
}

function groupsByMember(policies) {
  const groups = new Map();
  for (const [group, { all = [] }] of Object.entries(policies)) {
    for (const member of new Set(all.map((item) => item.policy ?? item))) {
      if (!groups.has(member)) groups.set(member, []);
      groups.get(member).push(group);
    }
  }
  return groups;
}

function describeSource({ source, plan }) {
  if (source === "plan") return ` (plan ${plan})`;
  return { request: " (own terms)", override: " (override)", resize: " (resized)" }[source] ?? "";
}

function describeBalance({ capacity, remaining, debt, used, reset_after, resets, blocked }) {
  const parts = [`${exact(remaining)} of ${exact(capacity)} left`];
  if (debt) parts.push(`owes ${exact(debt)}`);
  if (used > capacity) parts.push(`${exact(used - capacity)} over`);
  if (reset_after) parts.push(`${resets ? "resets" : "full"} in ${duration(reset_after)}`);
  if (blocked) parts.push("blocked");
  return parts.join(", ");
}

// The daemon.

function askForToken(role, reason) {
  page.needs = role;
  $("#login-reason").textContent = reason;
  $("#login").hidden = false;
  $("#users").hidden = true;
  $("main").hidden = role === "client";
  if (role === "client") $("#token").focus();
}

async function request(path, body) {
  const token = page.token;
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.ok) return response;

  const { error } = await response.json();
  if (token === page.token && response.status === 401) {
    askForToken("client", token ? "That token was refused." : "This daemon asks for a token.");
  } else if (token === page.token && token && response.status === 403) {
    askForToken("admin", "To see users and refill them, give the admin token.");
  }
  throw Object.assign(new Error(error.message), { status: response.status });
}

const call = async (operation, body) => (await request(`v1/${operation}`, body)).json();

async function readMetrics() {
  const samples = [];
  for (const line of (await (await request("metrics")).text()).split("\n")) {
    const [, name, labels = "", value] = line.match(/^ratelimitd_(\w+)({.*})? (\S+)$/) ?? [];
    const pairs = [...labels.matchAll(/(\w+)="([^"]*)"/g)].map((match) => match.slice(1));
    if (name) samples.push({ name, value: Number(value), ...Object.fromEntries(pairs) });
  }
  const named = (name) => samples.filter((sample) => sample.name === name);
  return { named, total: (name) => named(name).reduce((sum, { value }) => sum + value, 0) };
}

// Figures and plots.

function describeState({ named, total }) {
  if (!total("store_up")) return ["store is down", true];
  if (total("snapshot_failing")) return ["cannot save", true];
  if (total("damaged_state_files_total")) return ["file was damaged", true];
  if (named("snapshot_age_seconds").length === 0) return ["no state file", false];
  return [`saved ${duration(Math.ceil(total("snapshot_age_seconds")) || 1)} ago`, false];
}

function showFigures(metrics) {
  const { named, total } = metrics;
  const [used, bound] = [total("memory_bytes") / 2 ** 20, total("memory_limit_bytes") / 2 ** 20];
  const [state, troubled] = describeState(metrics);
  fill(document, {
    "#version": named("build_info")[0].version,
    "#buckets": exact(total("buckets")),
    "#memory": bound ? `${rough(used)} of ${exact(bound)} MiB` : "in Redis",
    "#connections": exact(total("connections")),
    "#errors": exact(total("errors_total")),
    "#state": state,
  });
  $("#memory").classList.toggle("bad", used > 0.9 * bound);
  $("#state").classList.toggle("bad", troubled);
}

function countDecisions(metrics) {
  const counts = new Map();
  for (const { policy, outcome, value } of metrics.named("decisions_total")) {
    if (!counts.has(policy)) counts.set(policy, { allowed: 0, denied: 0 });
    counts.get(policy)[outcome === "allowed" ? "allowed" : "denied"] += value;
  }
  for (const name of UNNAMED.keys()) {
    if (!counts.get(name)?.allowed && !counts.get(name)?.denied) counts.delete(name);
  }
  return counts;
}

function record(plot, totals, now) {
  const rate = (outcome) => ((totals[outcome] - plot.totals[outcome]) * 1000) / (now - plot.at);
  const point = plot.totals && { at: now, allowed: rate("allowed"), denied: rate("denied") };
  // Counts fall when the daemon restarts.
  if (point?.allowed >= 0 && point.denied >= 0) plot.points.push(point);
  plot.points = plot.points.filter(({ at }) => now - at <= PLOT_MS);
  Object.assign(plot, { totals, at: now });
}

function draw({ card, points, at: now }) {
  const peak = Math.max(1, ...points.flatMap(({ allowed, denied }) => [allowed, denied]));
  const magnitude = 10 ** Math.floor(Math.log10(peak));
  const top = magnitude * [1, 2, 4, 6, 10].find((step) => step * magnitude >= peak);
  const x = (point) => (100 - (100 * (now - point.at)) / PLOT_MS).toFixed(2);
  $(".scale", card).textContent = rough(top);
  for (const outcome of ["allowed", "denied"]) {
    const line = points.map((p) => `${x(p)},${(100 - (100 * p[outcome]) / top).toFixed(2)}`);
    const area = line.length ? [`${x(points[0])},100`, ...line, `${x(points.at(-1))},100`] : [];
    $(`polyline.${outcome}`, card).setAttribute("points", line.join(" "));
    $(`polygon.${outcome}`, card).setAttribute("points", area.join(" "));
    $(`.${outcome} b`, card).textContent = line.length ? rough(points.at(-1)[outcome]) : "–";
  }
}

function showPlots(counts, now) {
  for (const [name, { card }] of page.plots) {
    if (counts.has(name)) continue;
    card.remove();
    page.plots.delete(name);
  }
  for (const [name, totals] of counts) {
    if (!page.plots.has(name)) {
      page.plots.set(name, { card: $("#policies").appendChild(clone("#policy")), points: [] });
    }
    const plot = page.plots.get(name);
    const limit = page.policies[name];
    fill(plot.card, {
      ".policy": name,
      ".limit": limit ? describePolicy(name) : UNNAMED.get(name),
      ".verb": limit?.shadow ? "would be denied" : "denied",
    });
    record(plot, totals, now);
    draw(plot);
  }
}

// Users.

async function showLeaders(counts) {
  const names = [...counts.keys()].filter((name) => !UNNAMED.has(name));
  // One policy is asked even without denials, since the answer shows whether this is an admin.
  const asked = names.filter((name, index) => index === 0 || counts.get(name).denied > 0);
  const leaders = (await Promise.all(asked.map((policy) => call("top", { policy }))))
    .flatMap(({ policy, users }) => users.map((leader) => ({ ...leader, policy })))
    .sort((a, b) => b.denied - a.denied)
    .slice(0, LEADERS);
  $("#users").hidden = false;
  $("#nobody").hidden = leaders.length > 0;

  // Rows are replaced only when the order changes, as that would lose a click or the focus.
  const order = JSON.stringify(leaders.map(({ user, policy }) => [user, policy]));
  if (order !== page.leaders) $("#top").replaceChildren(...leaders.map(leaderRow));
  page.leaders = order;
  leaders.forEach(({ denied }, i) => fill($("#top").rows[i], { ".number": exact(denied) }));
}

function leaderRow({ user, policy }) {
  const row = clone("#leader");
  fill(row, { ".name": user, ".policy": policy });
  $(".name", row).onclick = () => {
    $("#user").value = user;
    explain(user);
  };
  return row;
}

function bucketItem(user, policy, bucket) {
  const item = clone("#bucket");
  fill(item, {
    ".policy": policy,
    ".limit": describeLimit(bucket) + describeSource(bucket),
    ".balance": describeBalance(bucket),
  });
  $("progress", item).value = bucket.capacity && bucket.remaining / bucket.capacity;
  // A lease takes no refund: only its holders can give it back.
  $("button", item).hidden = "lease" in bucket;
  $("button", item).disabled = bucket.remaining === bucket.capacity;
  $("button", item).onclick = () => refill(user, policy);
  return item;
}

function report(text, failed = false) {
  $("#outcome").textContent = text;
  $("#outcome").classList.toggle("bad", failed);
}

async function explain(user, news = "") {
  const lookup = ++page.lookups;
  const { policies = {}, failure } = await call("explain", { user }).catch((e) => ({ failure: e }));
  if (lookup !== page.lookups) return;
  const items = Object.entries(policies).map(([name, bucket]) => bucketItem(user, name, bucket));
  $("#explained").textContent = user;
  $("#explanation").replaceChildren(...items);
  if (failure) report(failure.message, true);
  else report(items.length ? news : "No policy knows this user, so all their buckets are full.");
}

// A refund, because `remove` would also undo a resize. The deepest debt takes two.
async function refill(user, policy) {
  const refund = () => call("refund", { user, policy, tokens: MAX_TOKENS });
  try {
    const { remaining, capacity } = await refund();
    if (remaining < capacity) await refund();
    await explain(user, `Refilled under ${policy}.`);
  } catch (error) {
    report(error.message, true);
  }
}

// The loop.

async function refresh() {
  const metrics = await readMetrics();
  const now = performance.now();
  // `policies` makes the daemon count every bucket, so it is asked only when they may have changed.
  const generation = `${metrics.total("start_time_seconds")} ${metrics.total("reloads_total")}`;
  if (generation !== page.generation) {
    page.policies = (await call("policies", {})).policies;
    page.groups = groupsByMember(page.policies);
  }
  page.generation = generation;

  const counts = countDecisions(metrics);
  showFigures(metrics);
  showPlots(counts, now);
  $("main").hidden = false;
  if (page.needs) return;
  await showLeaders(counts).catch((error) => {
    if (page.needs !== "admin") throw error;
  });
}

function showLink(trouble) {
  if ($("#link").textContent !== (trouble ?? "live")) $("#link").textContent = trouble ?? "live";
  $("#link").classList.toggle("bad", Boolean(trouble));
  $("main").classList.toggle("stale", Boolean(trouble));
}

async function poll() {
  try {
    if (page.needs !== "client") await refresh().then(() => showLink(null));
  } catch (error) {
    if (page.needs === "client") showLink("needs a token");
    else showLink(error.status ? error.message : "no answer from the daemon");
  }
  setTimeout(poll, POLL_MS);
}

$("#login").onsubmit = (event) => {
  event.preventDefault();
  Object.assign(page, { token: $("#token").value.trim(), needs: null });
  sessionStorage.setItem("token", page.token);
  $("#token").value = "";
  $("#login").hidden = true;
};

$("#lookup").onsubmit = (event) => {
  event.preventDefault();
  explain($("#user").value);
};

poll();
