-- Finds the snippets of the manual's pages, and runs them as a reader would.
local lfs = require "lfs"
local make_file = require "support.manual_files"
local support = require "support"

local manual = {}

function manual.pages()
  local pages = {}
  for page in support.exec({ "sh", "-c", "ls README.md docs/*.md examples/*/*.md" }).stdout:gmatch "[^\n]+" do
    pages[#pages + 1] = page
  end
  return pages
end

-- A page's fenced blocks, each {language, code, line}.
function manual.blocks(page)
  local blocks, open, number = {}, nil, 0
  for line in support.read(page):gmatch "(.-)\n" do
    local language = line:match "^%s*```(%w*)"
    number = number + 1
    if language and not open then
      open = { language = language, code = "", line = number }
    elseif language then
      blocks[#blocks + 1], open = open, nil
    elseif open then
      open.code = open.code .. line .. "\n"
    end
  end
  return blocks
end

-- The set of names by which links reach a page's headings, as GitHub makes them.
function manual.anchors(page)
  local anchors = {}
  for title in ("\n" .. support.read(page):gsub("```.-```", "")):gmatch "\n#+ ([^\n]*)" do
    anchors[title:lower():gsub("[^%w _-]", ""):gsub(" ", "-")] = true
  end
  return anchors
end

-- Returns {lua, sh}, the page's code that can run here, and a list of what the rest needs.
-- A comment "needs ..." excuses its own line or, if it stands alone, the rest of its block.
function manual.snippets(page)
  local code, needs = { lua = "", sh = "" }, {}
  for _, block in ipairs(manual.blocks(page)) do
    for line in (code[block.language] and block.code or ""):gmatch ".-\n" do
      local before, need = line:match "^(.-)[#-]+ [Nn]eeds ([^\n]-)%.?\n"
      local builds = block.language == "sh" and (line:find "^make " or line:find "^%.ci/")
      needs[#needs + 1] = need
      code[block.language] = code[block.language] .. ((need or builds) and "" or line)
      if before == "" then
        break
      end
    end
  end
  return code, needs
end

local made = {}

-- A new folder with the examples, and each prepared file that the code names, itself or by its folder.
function manual.folder(code)
  local folder = support.tmpdir()
  assert(lfs.link(lfs.currentdir() .. "/examples", folder .. "/examples", true))
  for name, make in pairs(make_file) do
    if code:find("%f[%w]" .. (name:match "^(%w+/)[^/]*$" or name):gsub("%p", "%%%0")) then
      made[name] = made[name] or make()
      assert(support.exec({ "install", "-D", made[name], folder .. "/" .. name }).status == 0)
    end
  end
  return folder
end

local function succeeded(result)
  assert(result.status == 0, result.stderr)
  return result.stdout
end

-- Types Lua at the prompt, and returns what that printed.
function manual.type(code, folder)
  local env = { WHISTLER_CHECKED = 1 }
  return succeeded(support.run { "--device", "cpu", "--workers", 2, stdin = code, cwd = folder, env = env })
end

-- Runs commands in a shell, up to the first that fails, and returns what they printed.
function manual.shell(code, folder)
  local env = { PATH = support.whistler:match "(.*)/" .. ":" .. os.getenv "PATH" }
  return succeeded(support.exec { "sh", "-exc", code, cwd = folder, env = env })
end

return manual
