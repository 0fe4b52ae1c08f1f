-- Make pages for judging candidates in a browser.
local opt, files = ws.params {
  help = "Write DIR/index.html, where each event is shown with its figures and judged with one key. It needs no "
    .. "server or network. The recordings are found from the table and its run record.",
  files = "tables from `search`, `periodic`, `batch` or `measure`; any after the first that is not .csv is a recording",
  options = {
    { "out", "path", required = true, help = "the folder DIR for the pages" },
    { "data", "path", help = "the recordings, if they have moved: a file, a folder, a quoted pattern or a list" },
    { "open", options_of = "ws.open" },
    { "catalogue", "path", help = "a file of known pulsars and bursting sources, by which to name the rows" },
    { "verdicts", "path", help = "an earlier review's export, whose verdicts the pages start with" },
    { "rejected", from = "ws.review" },
    { "figures", from = "ws.review" },
  },
}

local lists, data = {}, { opt.data }
for i, file in ipairs(files) do
  table.insert((i == 1 or file:lower():find "%.csv$") and lists or data, file)
end

ws.claim_outputs(opt.out .. "/", { clears = { "figures/*.png" } })
ws.review(lists[2] and lists or lists[1], opt.out, {
  data = data[1] and data,
  open = opt.open,
  catalogue = opt.catalogue,
  verdicts = opt.verdicts,
  rejected = opt.rejected,
  figures = opt.figures,
})
