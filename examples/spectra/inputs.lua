-- Reads the list of elements and the user's table of rates.
local inputs = {}

local SYMBOLS, NUMBERS = {}, {}
for symbol in ("H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn"):gmatch "%a+" do
  SYMBOLS[#SYMBOLS + 1] = symbol
  NUMBERS[symbol:lower()] = #SYMBOLS
end

---@param name any a symbol or an atomic number
---@return integer?
local function atomic_number(name)
  local z = NUMBERS[tostring(name):lower():gsub("%s", "")] or math.tointeger(tonumber(name))
  return SYMBOLS[z] and z
end

---Reads "H, He=0.085" as a list of {symbol, z, abundance}.
---@param text string
---@return table[]?
---@return string? fault
function inputs.elements(text)
  local list, seen = {}, {}
  for item in (text .. ","):gmatch "([^,]*)," do
    local name, given = item:match "^(.-)=(.*)$"
    local z, abundance = atomic_number(name or item), tonumber(given or 1)
    if not z or seen[z] or not (abundance and abundance > 0 and abundance < math.huge) then
      return nil, ("--elements: '%s' must be a new element from H to Zn, with any abundance above 0"):format(item)
    end
    seen[z], list[#list + 1] = true, { symbol = SYMBOLS[z], z = z, abundance = abundance }
  end
  return list
end

---@param path string
---@param message string
---@param ... any
local function refuse(path, message, ...)
  error(path .. ": " .. message:format(...), 0)
end

---@param value any
---@return boolean
local function is_rate(value)
  return type(value) == "number" and value >= 0 and value < math.huge
end

---Each ion's rates, in rising order of temperature. A blank cell is left out.
---@param path string
---@return table[] curves each {z, charge, name, kt_ev, rate}
local function read_curves(path)
  local rows = ws.load(path, { format = path:lower():find "%.fits?$" and "fits" or "txt" })
  local has, curves, by_key = {}, {}, {}
  for _, column in ipairs(rows.columns) do
    has[column] = true
  end
  if not (has.element and has.charge and has.kt_ev and (has.ionisation_cm3_s or has.recombination_cm3_s)) then
    refuse(path, "needs the columns element, charge and kt_ev, and ionisation_cm3_s, recombination_cm3_s or both")
  end
  for _, column in ipairs { "ionization_cm3_s", "ionisation", "recombination" } do
    if has[column] then
      refuse(path, "the column %s would be ignored; rates go in ionisation_cm3_s and recombination_cm3_s", column)
    end
  end
  for _, row in ipairs(rows:sort "kt_ev") do
    local z, charge = atomic_number(row.element), math.tointeger(row.charge)
    local ion = ("%s of charge %s at %s eV"):format(row.element, row.charge, row.kt_ev)
    if not (z and charge and charge >= 0 and charge <= z and is_rate(row.kt_ev) and row.kt_ev > 0) then
      refuse(path, "there is no %s", ion)
    end
    for name, none in pairs { ionisation = z, recombination = 0 } do
      local rate, key = row[name .. "_cm3_s"], ("%d %d %s"):format(z, charge, name)
      local blank = rate == nil or rate == "" or rate ~= rate or charge == none and rate == 0
      if not blank then
        local curve = by_key[key] or { z = z, charge = charge, name = name, kt_ev = {}, rate = {} }
        if not is_rate(rate) or charge == none then
          refuse(path, "%s cannot be the %s rate of %s; a row's rates lead out of its ion", rate, name, ion)
        elseif curve.kt_ev[#curve.kt_ev] == row.kt_ev then
          refuse(path, "%s is there twice", ion)
        end
        curves[#curves + 1] = not by_key[key] and curve or nil
        by_key[key], curve.kt_ev[#curve.kt_ev + 1], curve.rate[#curve.rate + 1] = curve, row.kt_ev, rate
      end
    end
  end
  return curves
end

---Gives the elements their rates from a table, which must span the temperatures.
---@param elements Element[]
---@param path string
---@param coolest_ev number
---@param hottest_ev number
function inputs.add_rates(elements, path, coolest_ev, hottest_ev)
  local curves, used = read_curves(path), 0
  for _, element in ipairs(elements) do
    for _, curve in ipairs(curves) do
      if curve.z == element.z then
        local from, to = curve.kt_ev[1], curve.kt_ev[#curve.kt_ev]
        if coolest_ev < from or hottest_ev > to then
          refuse(path, "the %s rate of %s of charge %d is given from %g to %g eV, and is needed from %g to %g",
            curve.name, element.symbol, curve.charge, from, to, coolest_ev, hottest_ev)
        end
        element.given[#element.given + 1], used = curve, used + 1
      end
    end
    ws.note(("%s: %d of its %d rates are from %s"):format(element.symbol, #element.given, 2 * element.z, path))
  end
  if used == 0 then
    refuse(path, "has no rates for these elements")
  end
end

return inputs
