-- Draws a tutorial's pictures again from its own code. Give it the page, such as docs/repeater.md. For
-- docs/tutorial.md, run it in the folder that has 28.fil.
local page = assert(arg[1], "give the path of a page")
local text = require("ws.files").read_text(page, 1 << 20)

for code, after in text:gmatch "```lua\n(.-)```\n\n([^\n]*)" do
  local image = after:match "^!%[.-%]%((.-)%)"
  local lines = {}
  for line in code:gmatch "[^\n]+" do
    local object, options = line:match "^(.*):plot{(.*)}$"
    object = object or line:match "^(.*):plot%(%)$"
    if image and object then
      local size = (object == "burst" or (options or ""):find "width_in") and "" or "width_in = 6.4, height_in = 3.8, "
      line = ("%s:plot(%q, {dpi = 100, %s%s})"):format(object, page:gsub("[^/]*$", image, 1), size, options or "")
    end
    lines[#lines + 1] = line:find "^%S" and load("return " .. line) and ("local _ = %s"):format(line) or line
  end
  assert(load(table.concat(lines, "\n")))()
end
