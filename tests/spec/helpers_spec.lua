-- CPU workers beside a GPU's, in simulated time.
local Policy = require "ws.sched.policy"

-- Two GPU workers take 0.1 s a task, or `crowded_s` while the CPU's, which takes 0.4 s, is at work.
local function simulate(count, crowded_s)
  local cpu = { kind = "cpu", class = "cpu" }
  local takers, work = { { kind = "gpu", class = "gpu" }, { kind = "gpu", class = "gpu" }, cpu }, {}
  work.tasks, work.cost, work.only, work.reissue = {}, {}, {}, true
  for i = 1, count do
    work.tasks[i], work.cost[i] = i, 1
  end
  local now_s, done, by_cpu, policy = 0, {}, 0, nil
  local function stop(forget)
    return function(taker)
      taker.ends_s = nil
      policy:lose(taker, forget, now_s)
    end
  end
  local function revoke(taker)
    policy:take_back(taker, Policy.holding(taker) - 1)
  end
  local actions = { give = function() end, revoke = revoke, cancel = stop(true), evict = stop(false) }
  policy = Policy.new(takers, work, actions)
  for _ = 1, count do
    policy:rebalance(now_s)
    local first
    for _, taker in ipairs(takers) do
      if Policy.holding(taker) > 0 and not taker.ends_s then
        taker.takes_s = taker == cpu and 0.4 or Policy.holding(cpu) > 0 and crowded_s or 0.1
        taker.ends_s = now_s + taker.takes_s
      end
      first = taker.ends_s and not (first and first.ends_s <= taker.ends_s) and taker or first
    end
    local task = first.held[first.held.first]
    assert.is_nil(done[task])
    now_s, first.ends_s, done[task], by_cpu = first.ends_s, nil, true, by_cpu + (first == cpu and 1 or 0)
    policy:finish(first, first.takes_s, now_s)
    policy:feed(first, now_s)
  end
  return now_s / (count * 0.05), by_cpu
end

describe("CPU workers", function()
  it("stay out of a short run", function()
    local time, by_cpu = simulate(40, 0.15)
    assert.near(1, time, 1e-6)
    assert.equal(0, by_cpu)
  end)

  it("shorten a long run that they do not disturb", function()
    assert.near(20 / 22.5, (simulate(1000, 0.1)), 0.02)
  end)

  it("are dropped from a long run that they slow", function()
    assert.near(1, (simulate(1000, 0.15)), 0.02)
  end)
end)
