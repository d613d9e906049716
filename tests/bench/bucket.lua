-- A lean token bucket. ARGV: capacity, refill a minute. The reply starts with 1 if limited.
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local tokens = tonumber(ARGV[1])
local stored = redis.call('GET', KEYS[1])
if stored then
    local held, since = struct.unpack('dd', stored)
    tokens = math.min(tokens, held + (now - since) * ARGV[2] / 60)
end
local limited = 1
if tokens >= 1 then
    limited, tokens = 0, tokens - 1
end
redis.call('SET', KEYS[1], struct.pack('dd', tokens, now), 'EX', '600')
return {limited, tokens}
