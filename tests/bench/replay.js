// A replay as a Node programmer would write it. Prints the milliseconds of the last of RUNS runs,
// then the reply. Usage: node replay.js FILE RUNS
"use strict";

const fs = require("fs");

function replay(body) {
    const { capacity, refill, events } = JSON.parse(body);
    const buckets = new Map();
    const results = events.map(([user, timestamp, tokens]) => {
        let bucket = buckets.get(user);
        if (bucket === undefined) {
            bucket = { tokens: capacity, timestamp };
            buckets.set(user, bucket);
        }
        bucket.tokens = Math.min(capacity, bucket.tokens + (timestamp - bucket.timestamp) * refill);
        bucket.timestamp = timestamp;
        if (bucket.tokens < tokens) {
            return false;
        }
        bucket.tokens -= tokens;
        return true;
    });
    return JSON.stringify({ results });
}

const body = fs.readFileSync(process.argv[2], "utf8");
let elapsed, reply;
for (let run = 0; run < Number(process.argv[3]); run++) {
    const start = performance.now();
    reply = replay(body);
    elapsed = performance.now() - start;
}
console.log(`${elapsed}\n${reply}`);
