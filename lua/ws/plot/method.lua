-- Declares a :plot method, with the options that all of them share.
local check = require "ws.check"
local declare = require "ws.declare"
local lists = require "ws.lists"
local tables = require "ws.table"

---@class ws.PlotMethod
---@field class string
---@field help string
---@field example string
---@field options? ws.Parameter[]
---@field size? number[] inches
---@field inputs? fun(self: any): string[] files that the plot must not replace; a table knows its own
---@field figure fun(self: any, opt: table, target: ws.PlotTarget): ws.Figure

---@param method ws.PlotMethod
return function(method)
  local size = method.size or { 7, 4.5 }
  local options = lists.append({ table.unpack(method.options or {}) }, {
    { "title", "string", help = 'the heading; "" for none' },
    { "notes", "boolean", default = true, help = "show the small print under the heading" },
    { "colormap", { "viridis", "grey" }, default = "viridis", help = "colours of values" },
    { "width_in", "number", default = size[1], min = 3, max = 40, help = "width in inches; text stays 9 points" },
    { "height_in", "number", default = size[2], min = 2, max = 40, help = "height in inches" },
    { "dpi", "number", min = 30, max = 1200, help = "pixels an inch: 150 in a PNG, 300 for images in a PDF or SVG" },
  })
  declare.define {
    name = method.class .. ":plot",
    help = method.help,
    args = { { "path", "path", optional = true, help = "a `.png`, `.pdf` or `.svg` file; the terminal if not given" } },
    options = options,
    example = method.example,
    run = function(self, path, opt)
      local inputs = check.is(self, "table") and tables.state(self).inputs or method.inputs and method.inputs(self)
      require("ws.plot.output").show(path, opt, inputs or {}, function(target)
        return method.figure(self, opt, target)
      end)
    end,
  }
end
