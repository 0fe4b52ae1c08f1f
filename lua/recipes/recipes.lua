-- List these commands, or print one as a Lua script to copy and change.
if #arg == 0 then
  for _, recipe in ipairs(ws.recipe()) do
    print(("%-13s %s"):format(recipe.name, recipe.summary))
  end
  print(("%-13s %s"):format("clean", "Not a command: the default cleaning, which --strategy replaces."))
  return
end

local _, names = ws.params {
  help = "Print a built-in command's script. Without a name, list them.",
  files = "names of commands",
}
for _, name in ipairs(names) do
  io.write(ws.recipe(name))
end
