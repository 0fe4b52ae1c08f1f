-- The right-hand column of docs/migrating.md.
local fixtures = require "support.fixtures"
local support = require "support"

local snippets = {}
for cell in support.read("docs/migrating.md"):match "\n## .*":gmatch "\n|[^|\n]*|([^\n]*)" do
  for code in cell:gmatch "`(.-)`" do
    snippets[#snippets + 1] = code
  end
end

describe("the guide to migrating", function()
  it("names only flags that exist", function()
    local helps, all = {}, ""
    for _, name in ipairs { "info", "search", "batch", "periodic", "fold", "toas", "coherent" } do
      local result = support.run { name, "--help" }
      assert.equal(0, result.status, result.stderr)
      helps[name], all = result.stdout, all .. result.stdout
    end
    for _, code in ipairs(snippets) do
      for flag in code:gmatch "%-%-[%w-]+" do
        assert((helps[code:match "^whistler (%w+)"] or all):find(flag, 1, true), code .. ": " .. flag)
      end
    end
  end)

  it("has commands that run", function()
    support.slow()
    local folder = support.tmpdir()
    support.write(folder .. "/beam.fil", support.read(fixtures.observation { nchan = 64, nsamp = 4000 }))
    local volts = support.simulate("crab.dada", { "--band", 1400, 16, "--nsamples", 1 << 21 })
    support.write(folder .. "/crab.dada", support.read(volts))
    support.write(folder .. "/beam.zaplist", "50.0 0.05\n")
    support.write(folder .. "/psr.par", "RAJ 05:34:32\nDECJ 22:00:52\nF0 29.6735\nPEPOCH 60000\nDM 56.77\n")
    local count = 0
    for _, code in ipairs(snippets) do
      if code:find "^whistler " then
        local result = support.exec { "sh", "-c", support.quote(support.whistler) .. code:sub(9), cwd = folder }
        assert(result.status == 0, code .. "\n" .. result.stderr)
        count = count + 1
      end
    end
    assert(count > 10)
  end)

  it("has Lua that runs", function()
    local path = fixtures.observation { nchan = 64, nsamp = 4000, bursts = { { time_s = 2 } } }
    local lines = { ("obs = ws.open %q found = obs:dedisperse(300):pulses()"):format(path) }
    for _, code in ipairs(snippets) do
      lines[#lines + 1] = code:find "%f[%w]obs%f[%W]" and code or nil
    end
    assert(#lines > 5)
    local result = support.run { "-e", table.concat(lines, "\n"), cwd = support.tmpdir() }
    assert.equal(0, result.status, result.stderr)
  end)
end)
