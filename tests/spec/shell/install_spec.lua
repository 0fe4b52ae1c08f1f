local lfs = require "lfs"
local support = require "support"

local function succeeds(command)
  local result = support.exec(command)
  assert(result.status == 0, result.stdout .. result.stderr)
  return result.stdout
end

local function needs(program)
  if support.exec({ "sh", "-c", "command -v " .. program }).status ~= 0 then
    support.skip(program .. " is not installed")
  end
end

local function generated(what)
  local text = succeeds { support.whistler, "scripts/command-line.lua", "--print", what }
  return support.write(support.tmpfile(what), text), text
end

describe("the man page and completions", function()
  it("have every flag that --help gives", function()
    local texts = {}
    for _, what in ipairs { "man", "bash", "zsh" } do
      texts[what] = select(2, generated(what)):gsub("\\%-", "-")
    end
    for _, recipe in ipairs(ws.recipe()) do
      local count = 0
      for flag in succeeds({ support.whistler, recipe.name, "--help" }):gmatch "\n  (%-%-[%w-]+)" do
        count = count + 1
        for what, text in pairs(texts) do
          assert(text:find(flag, 1, true), what .. " lacks " .. flag)
        end
      end
      assert.is_true(count > 5)
    end
  end)

  it("complete commands, their own flags and values in bash", function()
    local script = generated "bash"
    local function offered(...)
      local code = '. "$0"; COMP_WORDS=(whistler "$@") COMP_CWORD=$#; '
        .. '_whistler whistler "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; printf %s "${COMPREPLY[*]}"'
      return succeeds { "bash", "-c", code, script, ... }
    end
    assert.equal("search", offered "sea")
    assert.equal("--max-dm", offered("--threads", 2, "search", "a.fil", "--max-d"))
    assert.equal("", offered("info", "--max-d"))
    assert.equal("auto cpu gpu", offered("search", "--device", ""))
    assert.equal("--nodes", offered("submit", "--nodes"))
    assert.equal("--max-dm", offered("submit", "--nodes", 2, "batch", "--max-d"))
  end)

  it("are read without complaint by zsh", function()
    needs "zsh"
    succeeds { "zsh", "-n", (generated "zsh") }
  end)

  it("are read without complaint by groff", function()
    needs "groff"
    assert.equal("", support.exec({ "groff", "-man", "-ww", "-z", (generated "man") }).stderr)
  end)
end)

describe("a clone of the last commit", function()
  local SHARED = { "man/man1/whistler.1", "bash-completion/completions/whistler", "zsh/site-functions/_whistler" }
  local WORK = [[
    obs = ws.open "sky.fil"
    obs:slice{to_s = 0.5}:plot "sky.png"
    squares = ws.map({2, 3}, function(x) return x * x end)
    double = ws.kernel{args = "const double x[n], double y[n]", over = "i < n", body = "y[i] = 2 * x[i];"}
    print(#ws.workers(), double{x = ws.array(squares)}:sum())]]

  local function works(tree, sky)
    local program, folder = tree .. "/bin/whistler", support.tmpdir()
    local env = { WHISTLER_CACHE = folder .. "/cache" }
    assert(lfs.link(sky, folder .. "/sky.fil", true))
    succeeds { program, "search", "sky.fil", "--max-dm", 400, "--out", "found", cwd = folder }
    assert.near(300, support.read_csv(folder .. "/found.csv")[1].dm, 5)
    assert.equal("2\t26.0\n", succeeds { program, "--workers", 2, "-e", WORK, cwd = folder, env = env })
    assert.equal("PNG", support.read(folder .. "/sky.png"):sub(2, 4))
  end

  it("builds, installs and bundles a whistler that works once the clone is gone", function()
    support.slow()
    needs "git"
    if not support.exists ".git" then
      support.skip "this is not a git checkout"
    elseif support.exec({ "make", "prerequisites", env = { MAKEFLAGS = "" } }).status ~= 0 then
      support.skip "the libraries to build with are not installed"
    end
    local top = support.tmpdir()
    succeeds { "git", "clone", "--quiet", "--depth=1", "file://" .. lfs.currentdir(), top .. "/clone" }
    succeeds {
      "sh",
      "-ec",
      [[make -C clone -j"$(nproc)" NVCC= BUILD=build CFLAGS=-O0 PREFIX="$PWD/first place" install
        make -C clone NVCC= BUILD=build CFLAGS=-O0 dist
        mkdir bundle && tar -xf clone/build/whistler-*.tar.gz -C bundle --strip-components=1
        mv clone/build built && mv "first place" "moved [here]" && rm -rf clone]],
      cwd = top,
      env = { MAKEFLAGS = "" },
    }
    local sky = support.simulate("sky.fil", { "--preset", "small", "--nsamples", 16384, "--burst", 1.5, 300, 2, 30 })
    for _, tree in ipairs { "built", "moved [here]", "bundle" } do
      works(top .. "/" .. tree, sky)
    end
    for _, file in ipairs(SHARED) do
      assert(support.exists(top .. "/bundle/share/" .. file), file)
    end
    assert.matches(top .. "/bundle/bin/../lib/libcfitsio", succeeds { "ldd", top .. "/bundle/bin/whistler" }, 1, true)
    local install = { top .. "/bundle/bin/whistler", "jupyter", "--install", "--prefix", top .. "/python" }
    assert.matches("python/share/jupyter/kernels/whistler", succeeds(install))
    assert(support.exists(top .. "/bundle/lib/libzmq.so.5"))
    for name in lfs.dir(top .. "/bundle/lib") do
      assert(not (name:find "^libmpi" or name:find "^libhdf5" or name:find "^libc%.so"), name)
    end
  end)
end)
