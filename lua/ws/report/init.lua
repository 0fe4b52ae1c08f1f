-- Reports: a result as one web page.
local declare = require "ws.declare"
local files = require "ws.files"
local tables = require "ws.table"

---@param class string
---@param help string
---@param example string
---@param make fun(found: table, figures: integer): string
local function define_report(class, help, example, make)
  declare.define {
    name = class .. ":report",
    help = "Write one self-contained web page: " .. help,
    args = { { "path", "path", help = "an `.html` file" } },
    options = { { "figures", "integer", default = 20, min = 0, max = 1000, help = "how many of the best get one" } },
    example = example,
    run = function(found, path, opt)
      require("ws.report.page").check_path(path)
      files.write(path, make(found, opt.figures), tables.state(found).inputs)
    end,
  }
end

define_report(
  "candidates",
  "the overview, a sortable list, the coverage, the mask, and figures.",
  'found:report "candidates.html"',
  function(found, figures)
    return require("ws.report.search").page(found, figures)
  end
)

define_report(
  "batch",
  "what failed, the overview, a sortable list, each group's coverage, and figures.",
  'ws.group("*.fil"):search(function(obs) return obs:dedisperse(300) end):report "night.html"',
  function(found, figures)
    return require "ws.report.batch" (found, figures)
  end
)

define_report(
  "pulsars",
  "the overview, a sortable list, the folds' figures, the coverage and the mask.",
  'obs:dedisperse(30):periodic():report "pulsars.html"',
  function(found, figures)
    return require "ws.report.periodic" (found, figures)
  end
)

declare.define {
  name = "fold:report",
  help = "Write one self-contained web page: the figure, the measurements, the observation and its mask.",
  args = { { "path", "path", help = "an `.html` file" } },
  example = 'obs:fold{period_s = 0.1, dm = 30}:report "pulsar.html"',
  run = function(fold, path)
    require("ws.report.page").check_path(path)
    files.write(path, require "ws.report.fold" (fold), require("ws.fold.result").inputs(fold))
  end,
}
