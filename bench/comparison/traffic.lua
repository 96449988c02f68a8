-- Posts the bodies in the file "bodies" in turn, each "@" replaced by a second: the one
-- that has just ended, or one that advances with each round of the bodies.
local ffi = require("ffi")
ffi.cdef([[
  typedef struct { long seconds, nanoseconds; } timespec;
  int clock_gettime(int clock, timespec *time);
]])

local MONOTONIC, now = 1, ffi.new("timespec")
local templates, sent = {}, 0
local start, time_format, follows_clock, sent_log

local function milliseconds()
  ffi.C.clock_gettime(MONOTONIC, now)
  return tonumber(now.seconds) * 1e3 + tonumber(now.nanoseconds) / 1e6
end

local function stamp(second)
  return time_format == "unix" and string.format("%d", second) or os.date("!" .. time_format, second)
end

-- Requests are cut up beforehand, so that making one is a single concatenation.
local function pieces_of(body)
  local mark = string.rep("@", #stamp(start))
  local headers = { ["Content-Type"] = "text/plain" }
  local whole = wrk.format("POST", nil, headers, (body:gsub("@", mark)))
  local pieces = {}
  for piece in whole:gmatch("[^@]+") do pieces[#pieces + 1] = piece end
  return pieces
end

function init(arguments)
  start, time_format = tonumber(arguments[1]), arguments[2]
  follows_clock = arguments[4] == "clock"
  for body in io.open("bodies"):read("*a"):gmatch("[^\f]+") do
    templates[#templates + 1] = pieces_of(body)
  end
  -- wrk's own percentiles include samples that it invents for each stall.
  if arguments[3] == "1" then sent_log = io.open("sent_ms", "w") end
end

function request()
  local second = follows_clock and os.time() - 1 or start + math.floor(sent / #templates)
  local pieces = templates[sent % #templates + 1]
  sent = sent + 1
  if sent_log then sent_log:write(string.format("%.4f\n", milliseconds())) end
  return table.concat(pieces, stamp(second))
end

function done(summary)
  local failed = summary.errors
  local errors = failed.connect + failed.read + failed.write + failed.status + failed.timeout
  local line = '{"requests": %d, "seconds": %f, "errors": %d}'
  print(line:format(summary.requests, summary.duration / 1e6, errors))
end
