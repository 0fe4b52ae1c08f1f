local format = require "ws.format"
local streams = require "ws.stream"
local support = require "support"

local function assert_rebuilds(stream)
  local copy = streams.rebuild(load("return " .. format.literal(stream.description))())
  assert.equal(stream.key, copy.key)
  assert.same(stream:read():totable(), copy:read():totable())
end

describe("a stream's description", function()
  local path = support.simulate("a.fil", { "--preset", "small", "--nsamples", 1024 })

  it("rebuilds every stage of a search", function()
    local obs = ws.open(path)
    local cleaned = obs:slice { from_s = 0.01 }:mask { channels = { 2, 5 } }:clean { threshold = 3 }
    assert_rebuilds(cleaned:downsample { time = 2, channels = 2 })
    assert_rebuilds(cleaned:dedisperse { 10, 20 })
    assert_rebuilds(cleaned:dedisperse(ws.dm_plan(obs, { max_dm = 5 })):slice { to_s = 0.05 })
  end)

  it("rebuilds coherent trials with the blocks that they shared", function()
    local volts = ws.open((support.simulate("a.dada", { "--nsamples", 1 << 19 })))
    assert_rebuilds(volts:coherent { dm = 1, nchan = 16 }:detect { tsamp_s = 64e-6 })
    for _, trial in ipairs(volts:coherent { dm = { 0.1, 9, 2 }, nchan = 16 }:detect { tsamp_s = 64e-6 }) do
      assert_rebuilds(trial)
    end
  end)

  it("is refused if its file has changed, its version is newer or a stage is unknown", function()
    local copy = support.write(support.tmpfile "b.fil", support.read(path))
    local description = ws.open(copy).description
    description[2] = { stage = "polish" }
    assert.error_matches(function() streams.rebuild(description) end, "no stage named")
    support.write(copy, support.read(path) .. ("x"):rep(16))
    assert.error_matches(function() streams.rebuild(description) end, "b.fil has changed since it was opened")
    description.version = 2
    assert.error_matches(function() streams.rebuild(description) end, "newer whistler")
  end)
end)
