-- Reports: a result as one web page.
local check = require "ws.check"
local declare = require "ws.declare"
local files = require "ws.files"
local tables = require "ws.table"

declare.define {
  name = "candidates:report",
  help = "Write one self-contained web page: the overview, a sortable list, the coverage, the mask, and figures.",
  args = { { "path", "path", help = "an `.html` file" } },
  options = { { "figures", "integer", default = 20, min = 0, max = 1000, help = "how many candidates get a figure" } },
  example = 'found:report "candidates.html"',
  run = function(found, path, opt)
    if files.extension(path) ~= "html" then
      check.fail("%s: a report is written as .html", path)
    end
    files.write(path, require "ws.report.search" (found, opt.figures), tables.state(found).inputs)
  end,
}
