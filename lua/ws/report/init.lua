-- Reports: a result as one web page.
local check = require "ws.check"
local declare = require "ws.declare"
local files = require "ws.files"
local tables = require "ws.table"

local FIGURES = { "figures", "integer", default = 20, min = 0, max = 1000, help = "how many of the best get one" }

---@param class string
---@param module string a function of the result and `figures` that gives the HTML
---@param help string
---@param example string
local function define_report(class, module, help, example)
  declare.define {
    name = class .. ":report",
    help = "Write one self-contained web page: " .. help,
    args = { { "path", "path", help = "an `.html` file" } },
    options = { class ~= "fold" and FIGURES or nil },
    example = example,
    run = function(result, path, opt)
      if files.extension(path) ~= "html" then
        check.fail("%s: a report is written as .html", path)
      end
      local inputs = class == "fold" and require("ws.fold.result").inputs(result) or tables.state(result).inputs
      files.write(path, require(module)(result, opt and opt.figures), inputs)
    end,
  }
end

define_report(
  "candidates",
  "ws.report.search",
  "the overview, a sortable list, the coverage, the mask, and figures.",
  'found:report "candidates.html"'
)
define_report(
  "batch",
  "ws.report.batch",
  "what failed, the overview, a sortable list, each group's coverage, and figures.",
  'ws.group("*.fil"):search(function(obs) return obs:dedisperse(300) end):report "night.html"'
)
define_report(
  "pulsars",
  "ws.report.periodic",
  "the overview, a sortable list, the folds' figures, the coverage and the mask.",
  'obs:dedisperse(30):periodic():report "pulsars.html"'
)
define_report(
  "catalogue",
  "ws.report.catalogue",
  "the statistics, a sortable list, and figures of the brightest bursts.",
  'ws.measure(obs, found):report "bursts.html"'
)
define_report(
  "fold",
  "ws.report.fold",
  "the figure, the measurements, the observation and its mask.",
  'obs:fold{period_s = 0.1, dm = 30}:report "pulsar.html"'
)
