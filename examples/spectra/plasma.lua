-- A HYDROGENIC model of a hot, thin plasma: every ion is a bare charge z with levels at 13.6057 z^2 / n^2 eV, and
-- its electrons fill shells of 2 n^2. That is right for hydrogen and for capture by bare nuclei, to within the Gaunt
-- factor, and only a sketch of other ions. Energies are in eV and rates in cm^3/s.
--
-- Cross-sections are Kramers', with the Milne relation; ionisation follows Lotz's formula.
local plasma = {}

local RYDBERG_EV = 13.6057
local CONSTANTS = { KRAMERS = 2.608e-12, LOTZ = 3.0e-6 }

---@class Element
---@field symbol string
---@field z integer
---@field abundance number
---@field edge_ev ws.Array [ion, level]: binding energies. Ion i, from 0, is the one of charge i that a capture makes
---@field capture ws.Array [ion, level]: z^4 / n^3, times the share of the shell that was empty
---@field outer ws.Array [ion]: electrons in the outermost shell
---@field given table[] the user's rates, each {charge, name, kt_ev, rate}

---@param symbol string
---@param z integer
---@param abundance number
---@param levels integer how many for each ion, from its lowest with room
---@return Element
function plasma.element(symbol, z, abundance, levels)
  local edge_ev, capture, outer = {}, {}, {}
  for ion = 1, z do
    local shell, electrons = 1, z - ion + 1
    while electrons > 2 * shell ^ 2 do
      shell, electrons = shell + 1, electrons - 2 * shell ^ 2
    end
    edge_ev[ion], capture[ion], outer[ion] = {}, {}, electrons
    for level = 1, levels do
      local n, empty = shell + level - 1, level == 1 and 1 - (electrons - 1) / (2 * shell ^ 2) or 1
      edge_ev[ion][level], capture[ion][level] = RYDBERG_EV * ion ^ 2 / n ^ 2, empty * ion ^ 4 / n ^ 3
    end
  end
  local element = { symbol = symbol, z = z, abundance = abundance, given = {} }
  element.edge_ev, element.capture, element.outer = ws.array(edge_ev), ws.array(capture), ws.array(outer)
  return element
end

local sum_rates = ws.kernel {
  name = "rates",
  args = [[const double kt[nt], const double edge[z][nlevel], const double capture[z][nlevel], const double outer[z],
    const double scaled_e1[nt][z][nlevel], double ionisation[nt][z + 1], double recombination[nt][z + 1] ]],
  over = "t < nt, ion < z",
  constants = CONSTANTS,
  body = [[
    double sum = 0, potential = edge[ion][0];
    for (long n = 0; n < nlevel; n++) sum += capture[ion][n] * scaled_e1[t][ion][n];
    recombination[t][ion + 1] = KRAMERS * sum / (kt[t] * sqrt(kt[t]));
    ionisation[t][ion] = LOTZ * outer[ion] * exp(-potential / kt[t]) * scaled_e1[t][ion][0] / (potential * sqrt(kt[t]));
  ]],
}

local interpolate = ws.kernel {
  name = "interpolate",
  args = "const double kt[nt], const double grid[n], const double given[n], double rate[nt][nstate], int charge",
  over = "t < nt",
  body = [[
    long k = 0;
    while (k + 2 < n && grid[k + 1] < kt[t]) k++;
    long next = min(k + 1, n - 1);
    double along = next > k ? log(kt[t] / grid[k]) / log(grid[next] / grid[k]) : 0, a = given[k], b = given[next];
    rate[t][charge] = a > 0 && b > 0 ? exp(log(a) + along * (log(b) - log(a))) : a + along * (b - a);
  ]],
}

---Rates out of each charge state, as [temperature, charge].
---@param element Element
---@param kt_ev ws.Array
---@return {ionisation: ws.Array, recombination: ws.Array}
function plasma.rates(element, kt_ev)
  -- exp(I / kT) E1(I / kT), after a change of variable that leaves the integrand smooth however small I / kT is.
  local scaled_e1 = ws.integrate {
    integrand = "double span = log1p(40 * kt / edge); return span * exp(-edge / kt * expm1(span * x));",
    from = 0,
    to = 1,
    params = { kt = kt_ev:reshape { -1, 1, 1 }, edge = element.edge_ev },
  }
  local rates, edge, capture = {}, element.edge_ev, element.capture
  rates.ionisation, rates.recombination =
    sum_rates { kt = kt_ev, edge = edge, capture = capture, outer = element.outer, scaled_e1 = scaled_e1 }
  for _, given in ipairs(element.given) do
    interpolate { kt = kt_ev, grid = given.kt_ev, given = given.rate, rate = rates[given.name], charge = given.charge }
  end
  return rates
end

local balance = ws.kernel {
  name = "equilibrium",
  args = "const double ionisation[nt][nstate], const double recombination[nt][nstate], double f[nt][nstate]",
  over = "t < nt",
  body = [[
    double highest = 0, sum = 0; // in logarithms, since the ratios can multiply to more than a double holds
    for (long i = 1; i < nstate; i++) {
      f[t][i] = f[t][i - 1] + log(max(ionisation[t][i - 1], DBL_MIN)) - log(max(recombination[t][i], DBL_MIN));
      highest = max(highest, f[t][i]);
    }
    for (long i = 0; i < nstate; i++) sum += f[t][i] = exp(f[t][i] - highest);
    for (long i = 0; i < nstate; i++) f[t][i] /= sum;
  ]],
}

---Ion fractions in equilibrium, as [temperature, charge].
---@param rates table
---@return ws.Array
function plasma.equilibrium(rates)
  return balance(rates)
end

---Ion fractions after a sudden change of temperature, as [temperature, time, charge].
---@param rates table
---@param start ws.Array [charge]
---@param tau_s_cm3 number[] electron density times time
---@return ws.Array
function plasma.history(rates, start, tau_s_cm3)
  local fractions = ws.ode {
    start = start,
    times = tau_s_cm3,
    params = { cell = ws.range(0, #rates.ionisation - 1, { dtype = "int64" }) },
    tables = rates,
    band = 1,
    rel_tol = 1e-7,
    abs_tol = 1e-10,
    setup = [[
      double up[nstate], down[nstate];
      for (int i = 0; i < nstate; i++) up[i] = ionisation[cell][i], down[i] = recombination[cell][i];
    ]],
    derivative = [[
      double flow[nstate + 1]; // into each state from the one below
      flow[0] = flow[nstate] = 0;
      for (int i = 1; i < nstate; i++) flow[i] = up[i - 1] * y[i - 1] - down[i] * y[i];
      for (int i = 0; i < nstate; i++) dydt[i] = flow[i] - flow[i + 1];
    ]],
    jacobian = [[
      for (int i = 0; i + 1 < nstate; i++) {
        jac[i][i] -= up[i], jac[i + 1][i] = up[i];
        jac[i + 1][i + 1] -= down[i + 1], jac[i][i + 1] = down[i + 1];
      }
    ]],
  }
  return fractions:maximum(0) -- the solver may undershoot by its tolerance
end

local add_continuum = ws.kernel {
  name = "continuum",
  args = [[const double kt[nt], const double bounds[nbin + 1], const double edge[z][nlevel],
    const double capture[z][nlevel], const double f[nt][z + 1], double abundance, double emissivity[nt][nbin] ]],
  over = "t < nt, bin < nbin",
  constants = CONSTANTS,
  helpers = [[
    // Put your own Gaunt factor here.
    static double gaunt(double energy, double edge) { return 1; }

    // The 8-point Gauss-Legendre rule on [0, 1].
    static const double node[8] = {0.0198550717512318842, 0.1016667612931866302, 0.2372337950418355071,
      0.4082826787521750975, 0.5917173212478249025, 0.7627662049581644929, 0.8983332387068133698,
      0.9801449282487681158};
    static const double weight[8] = {0.0506142681451881296, 0.1111905172266872353, 0.1568533229389436437,
      0.1813418916891809915, 0.1813418916891809915, 0.1568533229389436437, 0.1111905172266872353,
      0.0506142681451881296};

    // Adds a level's integral to a sum for each node, which the CPU keeps as one vector. It runs from `low` to `high`
    // above the edge, in units of kT and in pieces of at most one.
    static inline void add_level(double *sum, double strength, double low, double high, double edge, double kt) {
      for (high = min(high, low + 40); low < high; low += 1) {
        double width = min(high - low, 1.0);
        #pragma omp simd
        for (int k = 0; k < 8; k++) {
          double x = low + width * node[k];
          sum[k] += strength * width * gaunt(edge + kt * x, edge) * exp(-x);
        }
      }
    }
  ]],
  body = [[
    double a = bounds[bin], b = bounds[bin + 1], per_kt = 1 / kt[t], at_node[8] = {0}, sum = 0;
    for (long ion = 0; ion < z; ion++)
      for (long n = nlevel - 1; n >= 0 && edge[ion][n] < b; n--) {
        double low = max(a - edge[ion][n], 0.0) * per_kt, high = (b - edge[ion][n]) * per_kt;
        if (low > 660) continue; // under 1e-286 of the level's peak
        add_level(at_node, f[t][ion + 1] * capture[ion][n], low, high, edge[ion][n], kt[t]);
      }
    for (int k = 0; k < 8; k++) sum += weight[k] * at_node[k];
    emissivity[t][bin] += abundance * KRAMERS * sum / (sqrt(kt[t]) * (b - a));
  ]],
}

---The recombination continuum, as [temperature, bin]: the power in each bin, per eV, per electron and per
---nucleus of abundance 1.
---@param elements Element[]
---@param kt_ev ws.Array
---@param bounds_ev ws.Array of the bins
---@param fractions? ws.Array[] [temperature, charge] for each element; those of equilibrium if not given
---@return ws.Array
function plasma.continuum(elements, kt_ev, bounds_ev, fractions)
  local values = { kt = kt_ev:to(), bounds = bounds_ev:to() }
  for i, element in ipairs(elements) do
    values.edge, values.capture, values.abundance = element.edge_ev, element.capture, element.abundance
    values.f = fractions and fractions[i] or plasma.equilibrium(plasma.rates(element, values.kt))
    values.emissivity = add_continuum(values)
  end
  return values.emissivity
end

return plasma
