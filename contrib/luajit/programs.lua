-- Programs that make LuaJIT compile, each of which prints a result that the allocator must not
-- change. Usage: luajit programs.lua NAME...
local ffi = require("ffi")
local programs = {}

-- A new function each time, so that it gets traces of its own: a loop, and a side trace per branch.
local function branchy(seed, branches)
  local lines = { "local n = ... local sum = 0 for i = 1, n do local k = i % " .. branches }
  for branch = 0, branches - 1 do
    lines[#lines + 1] = ("if k == %d then sum = (sum * %d + i) %% 1000003 end")
      :format(branch, seed + branch)
  end
  lines[#lines + 1] = "end return sum"
  return assert(loadstring(table.concat(lines, "\n"), "=branchy"))
end

local function many(functions, iterations)
  local sum = 0
  for seed = 1, functions do
    sum = sum + branchy(seed, 2 + seed % 6)(iterations)
  end
  return sum
end

-- The worst case: a trace is dropped as soon as it is compiled.
function programs.compile() return many(1500, 300) end

-- Each function runs for about a millisecond.
function programs.warm() return many(250, 100000) end

-- Side traces whose parents lie in older areas.
function programs.late()
  local functions, sum = {}, 0
  for seed = 1, 300 do
    functions[seed] = assert(loadstring(([[local from, sum = ..., 0
      for i = from, from + 200 do
        if i > 1000 then sum = sum + %d elseif i > 500 then sum = sum - i else sum = sum + i end
      end
      return sum]]):format(seed)))
  end
  for _, from in ipairs({ 1, 600, 2000, 400, 900 }) do
    for _, f in ipairs(functions) do sum = sum + f(from) end
  end
  return sum
end

-- Traces with many exits, whose stubs are written at the bottom of an area.
function programs.exits()
  local sum = 0
  for branches = 10, 130, 20 do sum = sum + branchy(branches, branches)(5000) end
  return sum
end

-- An error that unwinds through a trace, with the table that each area starts with.
function programs.errors()
  -- From a table, because a branch would leave the trace before the call that fails.
  local buffer, inputs = require("string.buffer"), {}
  for i = 1, 200 do inputs[i] = buffer.encode("text"):sub(1, i < 200 and -1 or -2) end
  local function decode()
    local size = 0
    for i = 1, 200 do size = size + #buffer.decode(inputs[i]) end
    return size
  end
  -- Only once: stock crashes too when this is repeated.
  return pcall(decode)
end

function programs.callbacks()
  ffi.cdef("void qsort(void *, size_t, size_t, int (*)(const int *, const int *));")
  local numbers = ffi.new("int[1000]")
  for i = 0, 999 do numbers[i] = i * 7919 % 1009 end
  ffi.C.qsort(numbers, 1000, 4, function(a, b) return a[0] - b[0] end)
  return numbers[0] .. " " .. numbers[500] .. " " .. numbers[999]
end

-- Both processes compile into the area that they had in common.
function programs.fork()
  ffi.cdef("int fork(void); int waitpid(int, int *, int); void _exit(int);")
  local old = branchy(3, 4)
  local before = old(1000)
  local child, status = ffi.C.fork(), ffi.new("int[1]", -1)
  local sum = many(child == 0 and 40 or 20, 1000)
  if child == 0 then ffi.C._exit(old(1000) == before and sum % 100 or 100) end
  ffi.C.waitpid(child, status, 0)
  return status[0] .. " " .. sum + old(1000)
end

-- The usual kinds of benchmark: arithmetic, tables, strings and garbage.
function programs.mixed()
  local inside = 0
  for y = -1, 1, 1 / 200 do
    for x = -2, 1, 1 / 200 do
      local re, im, steps = 0, 0, 0
      while steps < 100 and re * re + im * im < 4 do
        re, im, steps = re * re - im * im + x, 2 * re * im + y, steps + 1
      end
      if steps == 100 then inside = inside + 1 end
    end
  end

  local function tree(depth) return depth == 0 and {} or { tree(depth - 1), tree(depth - 1) } end
  local function size(node) return node[1] and 1 + size(node[1]) + size(node[2]) or 1 end
  local nodes = 0
  for _ = 1, 60 do nodes = nodes + size(tree(12)) end

  local counts, words, state = {}, {}, 1
  for _ = 1, 400000 do
    state = state * 16807 % 2147483647
    local word = string.char(97 + state % 26, 97 + state % 23, 97 + state % 19):upper()
    if not counts[word] then words[#words + 1] = word end
    counts[word] = (counts[word] or 0) + 1
  end
  table.sort(words, function(a, b)
    return counts[a] > counts[b] or counts[a] == counts[b] and a < b
  end)
  return inside .. " " .. nodes .. " " .. words[1]
end

-- Not results, but measurements of the programs named before them.
function programs.memory()
  collectgarbage()
  local kibibytes = 0
  for line in io.lines("/proc/self/smaps_rollup") do
    kibibytes = kibibytes + (line:match("^Pss_Anon: *(%d+)") or line:match("^Pss_Shmem: *(%d+)") or 0)
  end
  return kibibytes
end

local traces = 0
function programs.count()
  jit.attach(function(what) traces = traces + (what == "stop" and 1 or 0) end, "trace")
end
function programs.traces() return traces end

for _, name in ipairs(arg) do print(name, programs[name]()) end
