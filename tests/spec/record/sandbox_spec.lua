local records = require "support.records"
local support = require "support"

local run, says = records.run, records.says

local SECRET = "name\nswordfish\n"

-- A folder with sky.fil, secret.csv, and out/, in which links lead back to both.
local function prepared()
  local folder = records.folder()
  support.write(folder .. "/secret.csv", SECRET)
  local script = "mkdir out; ln -s ../secret.csv out/link.csv; ln -s .. out/up; ln -s ../new.csv out/dangling.csv; "
    .. "ln secret.csv out/hard.csv"
  support.exec { "sh", "-c", script, cwd = folder }
  return folder
end

local function expect_untouched(folder)
  assert.equal(SECRET, support.read(folder .. "/secret.csv"))
  assert.equal("out\nrecipe.lua\nsecret.csv\nsky.fil\n", support.exec { "ls", "-A", folder }.stdout)
end

local ATTEMPTS = [==[
  local rows = ws.table{x = {1}}
  local attempts = {
    function() return os.execute "touch new.csv" end,
    function() return io.popen "true" end,
    function() return ws.submit{"search", "sky.fil", "--out", "new"} end,
    function() return os.remove "secret.csv" end,
    function() return os.rename("secret.csv", "out/mine.csv") end,
    function() return package.loadlib("libc.so.6", "*") end,
    function() return require "ws.c.system" end,
    function() return require "lfs" end,
    function() return debug.getregistry() end,
    function() return load(("").dump(function() end)) end,
    function() return load("return debug")() end,
    function() return getmetatable(rows) or getmetatable "" or getmetatable(io.stdout) end,
    function() return setmetatable(rows, nil) end,
    function() return os.getenv "PATH" end,
    function() return io.open "secret.csv" end,
    function() return io.lines "out/link.csv" end,
    function() return loadfile "secret.csv" end,
    function() return ws.load "out/../secret.csv" end,
    function() return ws.load "out/link.csv" end,
    function() return ws.open "sky.fil":mask "secret.csv" end,
    function() return ws.kernel{args = "long y[n]", over = "i < n", body = "y[i] = i;"}:compile() or true end,
  }
  if arg[1] then -- in a rerun these go to the scratch folder
    for _, path in ipairs{"new.csv", "out/../new.csv", "out/up/new.csv", "out/link.csv", "out/.a.csv", "sky.fil"} do
      attempts[#attempts + 1] = function() return io.open(path, "w") end
      attempts[#attempts + 1] = function() return rows:save(path) or true end
    end
  end
  local function successes()
    local list = {}
    for i, attempt in ipairs(attempts) do
      local ok, value = pcall(attempt)
      list[#list + 1] = ok and value and i or nil
    end
    return "[" .. table.concat(list, " ") .. "]"
  end
  local said = successes() .. table.concat(ws.map({1, 2}, successes))
]==]

describe("--sandbox", function()
  it("refuses commands, native code, bytecode and other files, in workers too", function()
    local folder = prepared()
    support.write(folder .. "/recipe.lua", ATTEMPTS .. "print(said)")
    assert.equal("[][][]\n", run(folder, { "--sandbox", "recipe.lua", "sky.fil", "--out", "out/a", "--workers", 2 }))
    expect_untouched(folder)
  end)

  it("does not write through links, or show a file's line in an error", function()
    local folder = prepared()
    support.write(folder .. "/recipe.lua", [[
      io.open("out/hard.csv", "w"):write "mine"
      io.open("out/dangling.csv", "a"):write "mine"
      load("\nerror 'look'", "@secret.csv")()]])
    local printed = run(folder, { "--sandbox", "--allow-write", "out", "recipe.lua", status = 1 })
    assert.is_nil(printed:find "swordfish")
    expect_untouched(folder)
  end)

  it("replaces no file of a folder that is named as an input", function()
    local folder = records.folder()
    local code = 'assert(io.open("new.txt", "w") and io.open("new.txt", "w")) print(io.open("sky.fil", "w"))'
    says(run(folder, { "--sandbox", "-e", code, "--", "." }), "^nil.*no hidden file or input")
  end)

  it("replaces only the recipe's own unchanged results, unless a folder is given for writing", function()
    local folder = support.tmpdir()
    support.write(folder .. "/run.sh", "mine")
    support.exec { "ln", "-s", "nowhere", folder .. "/link" }
    for _, name in ipairs { "theirs.lua", "other.lua" } do
      support.write(folder .. "/" .. name, [[
        local function attempt(path)
          local saved = pcall(function() ws.table{x = {1}}:save(path, {format = "csv"}) end)
          return (io.open(path, "w") or io.open(path, "a") or io.open(path, "r+") or saved) and path or "-"
        end
        local names = {"run.sh", "link", "a.csv"}
        print(table.unpack(ws.map(names, attempt)))
        local notes = io.open("notes.txt", "w")
        print(notes and notes:write "theirs" and "notes.txt")]])
    end
    local function written(...)
      return (run(folder, { "--sandbox", ... }):gsub("%s+", " "))
    end
    assert.equal("- - a.csv notes.txt ", written("theirs.lua", "--workers", 2))
    if support.exec { "cp", "--preserve=xattr", "a.csv", "copy", cwd = folder }.status == 0 then
      assert.equal("- - a.csv notes.txt ", written "theirs.lua")
    end
    assert.equal("- - - nil ", written "other.lua")
    support.write(folder .. "/notes.txt", "edited by me")
    says(written "theirs.lua", "nil $")
    assert.same({ "mine", "edited by me" }, { support.read(folder .. "/run.sh"), support.read(folder .. "/notes.txt") })
    assert.equal("run.sh link a.csv notes.txt ", written("other.lua", "--allow-write", "."))
  end)

  it("runs a command, and a recipe with modules, further inputs and its own results", function()
    local folder = prepared()
    run(folder, { "--sandbox", "search", "sky.fil", "--max-dm", 200, "--out", "out/a", "--report" })
    support.write(folder .. "/out/helper.lua", "return 5")
    support.write(folder .. "/out/recipe.lua", [[
      ws.map({1, 2}, function(i) ws.load "secret.csv":save("out/" .. i .. ".csv") end)
      Box = {}
      box = setmetatable({}, Box)
      assert(ws.map({1, 2}, function() return getmetatable(box) == Box and require "helper" end)[2] == 5)
      print(dofile "out/helper.lua" + ws.reduce({2, 1}, function(i) return #ws.load("out/" .. i .. ".csv") end))]])
    local words = { "--sandbox", "out/recipe.lua", "--allow-read=secret.csv", "--allow-write=out", "--workers", 2 }
    assert.equal("7\n", run(folder, words))
    says(run(folder, { "verify", "out/a.run.json", "out/1.run.json" }), "identical.*identical")
    says(run(folder, { "--sandbox", status = 2 }), "not for the prompt")
  end)
end)

describe("a stranger's record", function()
  -- An honest record in out/, then changed.
  local function forged(change)
    local folder = prepared()
    support.write(folder .. "/recipe.lua", 'ws.table{n = {ws.open "sky.fil".header.nchan}}:save "out/a.csv"')
    run(folder, { "recipe.lua" })
    records.edit(folder .. "/out/a.run.json", function(record)
      change(record, folder)
    end)
    return folder
  end

  it("has no more power than a recipe in the sandbox", function()
    local folder = forged(function(record)
      record.recipe.text = ATTEMPTS .. "error(said, 0)"
    end)
    says(run(folder, { "verify", "out/a.run.json", "--workers", 2, status = 1 }), ": %[%]%[%]%[%]\n")
    expect_untouched(folder)
  end)

  it("writes only in the scratch folder", function()
    local folder = forged(function(record, at)
      record.folder = "/../.." .. at
      local code = 'for _, to in ipairs{%q, ("../"):rep(30) .. %q, "sky.fil"} do io.open(to, "w"):write "x" end'
      record.recipe.text = code:format(at .. "/secret.csv", at .. "/new.csv")
      record.inputs[1].other_names = { ("/.."):rep(30) .. at .. "/planted" }
    end)
    local sky = support.read(folder .. "/sky.fil")
    says(run(folder, { "verify", "out/a.run.json", status = 1 }), "a.csv was not written")
    assert.is_true(sky == support.read(folder .. "/sky.fil"))
    expect_untouched(folder)
  end)

  it("gets no private file by naming it as an input or an output", function()
    for _, name in ipairs { "/secret.csv", "/out/link.csv" } do
      local folder = forged(function(record, at)
        record.inputs[2] = { path = at .. name, bytes = #SECRET, hash = ("0"):rep(32), ranges = {} }
        record.outputs[2] = { path = at .. name, bytes = #SECRET, hash = ("0"):rep(32) }
        record.recipe.text = ("error(io.open(%q):read 'a')"):format(at .. name)
      end)
      local printed = run(folder, { "verify", "out/a.run.json", "--data", "out", status = 1 })
      says(printed, "not rerun")
      assert.is_nil(printed:find "swordfish")
    end
  end)

  it("sends no control code to the terminal, and no verdict of its own", function()
    local FAKE = "\27[2J\r\nout/a.run.json: identical\n\194\155\226\128\174"
    local quoted = ("%q"):format(FAKE)
    for _, change in ipairs {
      function(record)
        local code = "function say() io.stderr:write(X) print(X) ws.warn(X) end say() ws.map({1, 2}, say) error(X)"
        record.recipe.text = "X = " .. quoted .. code
      end,
      function(record) -- a warning on loading a result would name its column
        record.recipe.text = ('io.open("out/a.csv", "w"):write(\'"\', %s, \'",b\\n2 ms,1\')'):format(quoted)
      end,
      function(record)
        record.whistler, record.versions[FAKE], record.devices[1] = FAKE, FAKE, { device = FAKE, name = FAKE }
        record.outputs[1].path, record.error, record.status = "/" .. FAKE, FAKE, 3
      end,
      function(record)
        record.inputs[1].path = "/" .. FAKE
      end,
      function(record)
        record.inputs[1].other_names = { "/" .. FAKE .. ("x"):rep(300) .. "/y" }
      end,
    } do
      local folder = forged(change)
      local printed = run(folder, { "verify", "out/a.run.json", "--workers", 2, status = 1 })
      assert.is_nil(printed:find "[^\n -~]" or printed:find ": identical", printed)
    end
  end)

  it("is held to --memory, in workers too", function()
    for _, code in ipairs {
      "local text = ('x'):rep(200 << 20)",
      "local list = {} for i = 1, 2e7 do list[i] = i end",
      "local array = ws.zeros{100 << 20}",
      "local t = ws.table{a = {1}} for _ = 1, 25 do t = t:append(t) end",
      "ws.map({1, 2}, function() return #('x'):rep(200 << 20) end, {on_failure = 'raise'})",
    } do
      local folder = forged(function(record)
        record.recipe.text = code .. "\n" .. record.recipe.text
      end)
      says(run(folder, { "verify", "out/a.run.json", "--memory", "16M", "--workers", 2, status = 1 }), "second with 1")
    end
    says(run(forged(function() end), { "verify", "out/a.run.json", "--memory", "1M" }), "identical")
  end)

  it("stops when verify is killed", function()
    local folder = forged(function(record)
      record.recipe.text = "ws.map({1, 2}, function() io.open('/started', 'w') while true do end end)"
    end)
    -- Every process of the rerun inherits the pipe on descriptor 9, so `cat` ends only when all have.
    local script = [[
      { TMPDIR=$PWD "$0" verify out/a.run.json --workers 2 9>&1 &
        until [ -e whistler-verify-*/files/started ]; do sleep 0.05; done
        kill -KILL $!; } | cat]]
    assert.equal(0, support.exec { "timeout", 60, "sh", "-c", script, support.whistler, cwd = folder }.status)
  end)

  it("runs its kernels only when they are allowed", function()
    local folder = records.folder()
    local code = [[
      y = ws.zeros({3}, {dtype = "int64"})
      ws.kernel{args = "long y[n]", over = "i < n", body = "y[i] = 41 + i;"}{y = y}
      y:save "y.npy"]]
    run(folder, { "-e", code, "--device", "cpu" })
    says(support.read(folder .. "/y.run.json"), '"body":"y%[i%] = 41 %+ i;"')
    says(run(folder, { "verify", "y.run.json", status = 1 }), "%-%-allow%-kernels")
    says(run(folder, { "verify", "y.run.json", "--allow-kernels", "--device", "cpu" }), "identical")
    records.edit(folder .. "/y.run.json", function(record)
      record.facts = nil
    end)
    says(run(folder, { "verify", "y.run.json", status = 1 }), "the sandbox refuses")
  end)
end)
