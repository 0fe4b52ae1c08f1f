-- docs/tutorial.md, typed at the prompt line by line.
local fixtures = require "support.fixtures"
local support = require "support"

local TEXT = support.read "docs/tutorial.md"

-- Returns what the prompt printed, and the best candidate.
local function follow(observation)
  local folder, lines = support.tmpdir(), {}
  support.write(folder .. "/28.fil", support.read(observation))
  for code in TEXT:gmatch "```lua\n(.-)```" do
    lines[#lines + 1] = code
  end
  local result = support.run { "--device", "cpu", stdin = table.concat(lines), cwd = folder }
  assert.equal(0, result.status, result.stderr)
  assert.equal("%PDF", support.read(folder .. "/frb180417.pdf"):sub(1, 4))

  local command = { cwd = folder }
  for word in TEXT:match "```sh\nwhistler(.-)```":gmatch "%S+" do
    command[#command + 1] = word
  end
  assert.equal(0, support.run(command).status)
  assert.matches('<figure id="candidate-1">', support.read(folder .. "/frb.html"), 1, true)
  return result.stdout, support.read_csv(folder .. "/found.csv")[1]
end

describe("the tutorial", function()
  it("runs on a simulated burst", function()
    local printed, best = follow(fixtures.observation { nsamp = 4000, bursts = { { time_s = 2.03, dm = 475 } } })
    assert.near(2.03, best.time_s, 0.002)
    local dm, dm_error = printed:match "\n  DM +([%d.]+) ± ([%d.]+) by S/N"
    assert.near(475, tonumber(dm), 4 * dm_error)
  end)

  it("runs on FRB 180417, and prints what it says", function()
    local printed, best = follow(support.data "sigproc/askap_frb180417_beam28.fil")
    assert.near(475, best.dm, 2.5)
    local said = TEXT:match "```text\n(.-)```"
    for _, pattern in ipairs { "burst of S/N ([%d.]+)", "DM +([%d.]+) ± [%d.]+ by S/N", "FWHM  +([%d.]+) ±" } do
      assert.near(tonumber(said:match(pattern)), tonumber(printed:match(pattern)), 0.15)
    end
  end)

  it("has its pictures", function()
    for image in TEXT:gmatch "!%[.-%]%((.-)%)" do
      assert.is_true(support.exists("docs/" .. image), image)
    end
  end)
end)
