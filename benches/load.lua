-- Arguments: body file, key prefix, how many keys to cycle over (0 for a new one each time), token, major,
-- media type.
local sent, body, prefix, keys = 0
local headers = {}

function init(args)
  body, prefix, keys = io.open(args[1]):read("*a"), args[2], tonumber(args[3])
  headers["Authorization"], headers["Schema-Version"] = "Bearer " .. args[4], args[5]
  headers["Content-Type"] = args[6]
end

function request()
  sent = sent + 1
  local number = keys > 0 and sent % keys or sent
  -- Real keys land all over the index.
  headers["Idempotency-Key"] = string.format("%07x-%s-%010d", number * 48271 % 268435399, prefix, number)
  return wrk.format("POST", nil, headers, body)
end

function done(summary, latency)
  local errors = summary.errors
  print(summary.requests, summary.duration, errors.status, errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(50), latency:percentile(99))
end
