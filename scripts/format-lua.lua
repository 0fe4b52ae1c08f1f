-- lua-language-server scripts/format-lua.lua --check|--fix FILE...
-- Runs the formatter inside the language server, which has no command of its own for it.
-- conda-forge's StyLua is built for Lua 5.1, and cannot read <close>, // or the bitwise operators.
local formatter = require "code_format"

formatter.set_default_config {
  indent_size = "2",
  continuation_indent = "2",
  end_of_line = "lf",
  max_line_length = "1000", -- luacheck sets the limit; people break lines better
  quote_style = "double",
  trailing_table_separator = "smart",
  space_before_closure_open_parenthesis = "false",
  align_array_table = "none",
  align_continuous_assign_statement = "false",
  align_continuous_inline_comment = "false",
  align_continuous_rect_table_field = "false",
  align_function_params = "false",
}

---@param path string
---@param fix boolean
---@return string? complaint
local function format(path, fix)
  local file <close> = assert(io.open(path))
  local text = file:read "a"
  local parsed, formatted = formatter.format(path, text, {})
  if not parsed then
    return "cannot be parsed"
  elseif formatted ~= text and fix then
    local out <close> = assert(io.open(path, "w"))
    assert(out:write(formatted))
  elseif formatted ~= text then
    return "is not formatted"
  end
end

local clean = true
for i = 2, #arg do
  local complaint = format(arg[i], arg[1] == "--fix")
  if complaint then
    print(arg[i] .. " " .. complaint)
    clean = false
  end
end
os.exit(clean)
