local columns = require "ws.plot.columns"
local support = require "support"

describe("a table's plot", function()
  local t = ws.table { width_s = { 1, 2, 2.5, 10, 100, 0 / 0 }, dm = { 5, 6, 7, 8, 9, 9 } }
  t = t:with { dm_error = { 1, 2, 0 / 0, 1, 1, 1 } }

  it("counts values in bins that are even on its axis", function()
    local line = columns.table(t, { x = "width_s", style = "histogram", bins = 2, log_x = true })[1][1]
    assert.same({ 0, 3, 3, 2, 2, 0 }, line.y)
    assert.near(10, line.x[3], 1e-9)
    assert.same({ 0, 4, 4, 1, 1, 0 }, columns.table(t, { y = "width_s", bins = 2 })[1][1].y)
  end)

  it("counts the values that are at least as large", function()
    local line = columns.table(t, { x = "width_s", cumulative = true })[1][1]
    assert.same({ { 10, 100 }, { 1, 1 } }, { { table.unpack(line.x, 9) }, { table.unpack(line.y, 9) } })
    assert.equal(5, line.y[1])
  end)

  it("has error bars from the column of errors, unless told not to", function()
    local bars = columns.table(t, { x = "width_s", y = "dm" })[1][1]
    assert.same({ 4, 6, 4, 8, 7, 9 }, { bars.y[1], bars.y[2], bars.y[4], bars.y[5], bars.y[7], bars.y[8] })
    assert.equal(1, #columns.table(t, { x = "width_s", y = "dm", y_error = false })[1])
    assert.error_matches(function()
      t:plot(support.tmpfile "a.png", { x = "dm", y = "width_s", y_error = true })
    end, "'width_s' has no column of errors")
  end)

  it("draws a histogram of one value, or of none", function()
    for _, rows in ipairs { t:head(1), t:head(0) } do
      local path = support.tmpfile "a.png"
      rows:plot(path, { x = "dm", style = "histogram", log_y = true })
      assert.matches("PNG", support.read(path))
    end
  end)
end)
