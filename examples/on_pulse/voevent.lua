-- Writes each burst as a VOEvent 2.0 packet, ID.xml, for a broker to send. It uses no network:
--   whistler search - --on-pulse examples/on_pulse/voevent.lua
local FOLDER = os.getenv "VOEVENT_FOLDER" or "."
local AUTHOR = os.getenv "VOEVENT_AUTHOR" or "ivo://example.org/frb" -- your own registered identifier
local ROLE = os.getenv "VOEVENT_ROLE" or "test" -- "observation" asks other telescopes to act
local BEAM_RADIUS_DEG = 0.1

local PACKET = [[
<?xml version="1.0" encoding="UTF-8"?>
<voe:VOEvent xmlns:voe="http://www.ivoa.net/xml/VOEvent/v2.0" version="2.0" role="$role" ivorn="$author#$id">
  <Who><AuthorIVORN>$author</AuthorIVORN><Date>$now</Date></Who>
  <What>
    <Group name="event parameters">
      <Param name="dm" dataType="float" ucd="phys.dispMeasure" unit="pc/cm^3" value="$dm"/>
      <Param name="dm_error" dataType="float" ucd="stat.error;phys.dispMeasure" unit="pc/cm^3" value="$dm_error"/>
      <Param name="width" dataType="float" ucd="time.duration" unit="s" value="$width_s"/>
      <Param name="snr" dataType="float" ucd="stat.snr" value="$snr"/>
      <Param name="reference_frequency" dataType="float" ucd="em.freq" unit="MHz" value="$ref_freq_mhz"/>
    </Group>
  </What>
  <WhereWhen><ObsDataLocation>
    <ObservatoryLocation id="$telescope"/>
    <ObservationLocation>
      <AstroCoordSystem id="UTC-FK5-TOPO"/>
      <AstroCoords coord_system_id="UTC-FK5-TOPO">
        <Time unit="s"><TimeInstant><ISOTime>$utc</ISOTime></TimeInstant></Time>
        $position
      </AstroCoords>
    </ObservationLocation>
  </ObsDataLocation></WhereWhen>
  <Why importance="$score"><Inference><Concept>fast radio burst candidate</Concept></Inference></Why>
</voe:VOEvent>
]]
local POSITION = '<Position2D unit="deg"><Value2><C1>%.5f</C1><C2>%.5f</C2></Value2>'
  .. "<Error2Radius>%g</Error2Radius></Position2D>"

---@param value any
---@return string
local function escaped(value)
  return (tostring(value):gsub("[<>&\"'%c]", function(c)
    return c:find "%c" and " " or ("&#%d;"):format(c:byte())
  end))
end

---@param row table
return function(row)
  local h = row.header
  local us = math.floor(1e6 * (h.mjd_s + row.time_s) + 0.5)
  local utc = ("%s.%06d"):format(os.date("!%FT%T", (h.mjd_day - 40587) * 86400 + us // 1000000), us % 1000000)
  local values = { role = ROLE, author = AUTHOR, now = os.date "!%FT%T", utc = utc, telescope = h.telescope }
  local position = h.ra_deg and POSITION:format(h.ra_deg, h.dec_deg, BEAM_RADIUS_DEG) or ""
  local packet = PACKET:gsub("%$([%w_]+)", function(name)
    return name == "position" and position or escaped(values[name] or row[name])
  end)
  local path = ("%s/%s.xml"):format(FOLDER, row.id)
  local file = assert(io.open(path .. ".part", "w")) -- a broker that watches the folder must see it whole
  assert(file:write(packet))
  assert(file:close())
  assert(os.rename(path .. ".part", path))
end
