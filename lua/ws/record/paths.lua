-- Arithmetic on absolute paths, by their text alone.
local paths = {}

---A path's names from the root, with "." and ".." followed.
---@param path string
---@return string[]
function paths.split(path)
  local names = {}
  for name in path:gmatch "[^/]+" do
    if name == ".." then
      names[#names] = nil
    elseif name ~= "." then
      names[#names + 1] = name
    end
  end
  return names
end

---@param path string
---@return string
function paths.normal(path)
  return "/" .. table.concat(paths.split(path), "/")
end

---@param path string
---@return string
function paths.folder(path)
  return paths.normal(path .. "/..")
end

---@param path string
---@return string
function paths.name(path)
  return table.remove(paths.split(path)) or ""
end

---@param path string
---@param folder string
---@return string
function paths.relative(path, folder)
  local to, from, shared = paths.split(path), paths.split(folder), 0
  while from[shared + 1] and from[shared + 1] == to[shared + 1] do
    shared = shared + 1
  end
  return ("../"):rep(#from - shared) .. table.concat(to, "/", shared + 1)
end

---Whether a path lies below a folder, and not in a hidden place there.
---@param path string
---@param folder string
---@return boolean
function paths.is_openly_below(path, folder)
  return not ("/" .. paths.relative(path, folder)):find "/%."
end

---Where a file that a record names is now, if it has moved along with the record.
---@param path string
---@param record table
---@param record_path string absolute, where the record is now
---@return string
function paths.moved(path, record, record_path)
  return paths.normal(paths.folder(record_path) .. "/" .. paths.relative(path, paths.folder(record.path)))
end

return paths
