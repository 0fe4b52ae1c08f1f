-- Make whistler a kernel of Jupyter notebooks.
local opt = ws.params {
  help = "Register this whistler as a Jupyter kernel. Options of every command that are given here, such as "
    .. "--device, apply in each of its notebooks.",
  options = {
    { "install", "boolean", help = "write the kernel's description where Jupyter looks for it" },
    { "name", "string", default = "whistler", help = "what Jupyter calls it" },
    { "prefix", "path", help = "for one Python environment, such as $CONDA_PREFIX; by default it is for you" },
  },
  validate = function(given)
    return not given.install and "give --install; Jupyter itself starts the kernel"
      or not given.name:find "^%w[%w._-]*$" and "--name takes letters, digits, '.', '_' and '-'"
  end,
}

local folder = require "ws.jupyter.install" (opt.name, require("ws.shell.usage").common_words, opt.prefix)
print(("The kernel '%s' is in %s"):format(opt.name, folder))
