-- Lua and C read and write numbers, sort names and change case by the process's locale. A script that took the
-- user's own would get decimal commas in every file, so os.setlocale changes only how os.date writes.
local setlocale = os.setlocale

---@param locale? string
---@param category? string
---@return string? name nil if the request cannot be honoured, as in Lua's own
---@diagnostic disable-next-line: duplicate-set-field
function os.setlocale(locale, category) -- luacheck: ignore 122
  if locale == nil or locale == "C" then
    return setlocale(locale, category)
  end
  return (category == nil or category == "all" or category == "time") and setlocale(locale, "time") or nil
end
