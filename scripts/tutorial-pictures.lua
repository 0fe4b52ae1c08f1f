-- Draws the tutorial's pictures again from its own code. Run it in the folder that has 28.fil, with the path
-- of docs/ as its argument.
local docs = assert(arg[1], "give the path of docs/")
local text = require("ws.files").read_text(docs .. "/tutorial.md", 1 << 20)

for code, after in text:gmatch "```lua\n(.-)```\n\n([^\n]*)" do
  local image = after:match "^!%[.-%]%((.-)%)"
  for line in code:gmatch "[^\n]+" do
    local object, options = line:match "^(.*):plot[({](.*)[)}]$"
    if image and object then
      local size = object == "burst" and "" or "width_in = 6.4, height_in = 3.8, "
      line = ("%s:plot(%q, {dpi = 100, %s%s})"):format(object, docs .. "/" .. image, size, options)
    end
    assert(load("return " .. line) or load(line))()
  end
end
