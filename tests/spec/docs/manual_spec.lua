-- Every snippet in the manual. docs/testing.md says how a page marks one that cannot run here.
local fixtures = require "support.fixtures"
local manual = require "support.manual"
local support = require "support"

local TUTORIAL = "docs/tutorial.md"
-- The tutorial is followed below, reference_spec.lua runs the reference's examples, and benchmarks are too large.
local RUN_APART = { [TUTORIAL] = true, ["docs/reference.md"] = true, ["docs/performance.md"] = true }
RUN_APART["docs/python.md"] = true -- by tests/oracle/test_python_page.py

-- All that may keep a snippet from being run.
local EXCUSES = { "Slurm", "a cluster", "conda", "Apptainer or Docker", "tempo2", "4 GiB of disk" }
local MAKEFILES = support.exec({ "sh", "-c", "cat Makefile scripts/*.mk" }).stdout

local OBS = 'obs = ws.open "beam.fil"\n'
local FOUND = "found = obs:clean():dedisperse(475):pulses()\n"

-- What a page's Lua takes as given.
local GIVEN = {
  ["docs/arrays.md"] = OBS,
  ["docs/batch.md"] = OBS,
  ["docs/bursts.md"] = OBS .. FOUND,
  ["docs/formats.md"] = OBS .. FOUND,
  ["docs/kernels.md"] = OBS,
  ["docs/shell.md"] = 'arg = {[0] = "series.lua", "beam.fil", "--dm", "475"}\n',
}

-- What must hold after it.
local THEN = {
  ["docs/scheduling.md"] = 'assert(#ws.load "sweep.csv" == 9 and failures[1].name == "task 2 (absent.fil)")\n',
  ["docs/interference.md"] = "for i = 1, 6 do assert(found:explain(pulses[i]).reason == 'found') end\n",
  ["docs/search.md"] = "assert(math.abs(found[1].dm - 475) < 10)\n",
}

for _, page in ipairs(manual.pages()) do
  describe(page, function()
    local code, needs = manual.snippets(page)

    for language, run in pairs { lua = manual.type, sh = manual.shell } do
      if code[language] ~= "" and not RUN_APART[page] then
        it(("has %s that runs"):format(language), function()
          support.slow()
          local whole = language == "sh" and code.sh or (GIVEN[page] or "") .. code.lua .. (THEN[page] or "")
          run(whole, manual.folder(whole))
        end)
      end
    end

    it("has shell commands that parse, make targets that exist, and known excuses", function()
      for _, block in ipairs(manual.blocks(page)) do
        local commands = block.language == "sh" and block.code or ""
        assert.equal("", support.exec({ "sh", "-n", stdin = commands }).stderr)
        for target in ("\n" .. commands):gsub(" %-j%d+", ""):gmatch "\nmake (%l+)" do
          assert(MAKEFILES:find("\n[%l ]*%f[%l]" .. target .. "%f[%L][%l ]*:"), "make " .. target)
        end
      end
      for _, need in ipairs(needs) do
        assert(("|" .. table.concat(EXCUSES, "|") .. "|"):find("|" .. need .. "|", 1, true), "needs " .. need)
      end
    end)

    it("names each block's language, and links to files and headings that exist", function()
      for _, block in ipairs(manual.blocks(page)) do
        local known = { lua = true, sh = true, c = true, python = true, text = true }
        assert(known[block.language], "lua, sh, c, python or text, at line " .. block.line)
      end
      local prose = support.read(page):gsub("```.-```", ""):gsub("`.-`", "")
      for target, heading in prose:gmatch "%]%(([^#):]*)#?([^):]*)%)" do
        local path = target == "" and page or page:match "^(.-)[^/]*$" .. target
        assert(support.exists(path), target)
        assert(heading == "" or manual.anchors(path)[heading], target .. "#" .. heading)
      end
    end)
  end)
end

it("lists every page in the manual's index", function()
  local index = support.read "docs/README.md"
  for _, page in ipairs(manual.pages()) do
    local name = page:match "^docs/(.*)"
    assert(not name or name == "README.md" or index:find("(" .. name .. ")", 1, true), page)
  end
end)

-- Returns what the prompt printed, and the best candidate.
local function follow(observation)
  local folder, code = support.tmpdir(), manual.snippets(TUTORIAL)
  support.write(folder .. "/28.fil", support.read(observation))
  local printed = manual.type(code.lua, folder)
  assert.equal("%PDF", support.read(folder .. "/frb180417.pdf"):sub(1, 4))
  manual.shell(code.sh, folder)
  assert.matches("^data:image/png", require("support.pages").rows(folder .. "/frb.html")[1].figure)
  return printed, support.read_csv(folder .. "/found.csv")[1]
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
    local said = support.read(TUTORIAL):match "```text\n(.-)```"
    for _, pattern in ipairs { "burst of S/N ([%d.]+)", "DM +([%d.]+) ± [%d.]+ by S/N", "FWHM  +([%d.]+) ±" } do
      assert.near(tonumber(said:match(pattern)), tonumber(printed:match(pattern)), 0.15)
    end
  end)
end)
