// Converts a record of shots.json to tables. It knows no field names, so it shows the records of every version.

const UNITS_BY_SUFFIX = { deg: "°", mm: " mm", m: " m", px: " px", nm: " nm", years: " years" };
const TITLES = { captures: "Sensor", look: "Appearance" };

const isTable = (value) => value !== null && typeof value === "object" && !Array.isArray(value);

// Returns { label: "Yaw", unit: "°" } for "yaw_deg".
function parseKey(key) {
  const words = key.split("_");
  const unit = words.length > 1 && Object.hasOwn(UNITS_BY_SUFFIX, words.at(-1)) ? UNITS_BY_SUFFIX[words.pop()] : "";
  const label = words.join(" ").replace(/\b(vis|nir)\b/g, (word) => word.toUpperCase());
  return { label: label.charAt(0).toUpperCase() + label.slice(1), unit };
}

function formatValue(value) {
  if (Array.isArray(value)) return value.map((item) => (Array.isArray(item) ? `(${formatValue(item)})` : formatValue(item))).join(", ");
  if (typeof value === "number") return String(Number.isInteger(value) ? value : Number(value.toPrecision(4)));
  return isTable(value) ? JSON.stringify(value) : String(value);
}

// Returns [{ title, rows: [{ label, value }] }]: the plain values of `record`, and then those of each nested table.
export function listParameterGroups(title, record, isNested = false) {
  const entries = Object.entries(record).filter(([, value]) => value !== null && value.length !== 0);
  const rows = entries.filter(([, value]) => !isTable(value)).map(([key, value]) => {
    const { label, unit } = parseKey(key);
    return { label, value: formatValue(value) + unit };
  });
  const nestedGroups = entries.filter(([, value]) => isTable(value)).flatMap(([key, value]) => {
    const name = Object.hasOwn(TITLES, key) ? TITLES[key] : parseKey(key).label;
    return listParameterGroups(isNested ? `${title} › ${name}` : name, value, true);
  });
  return rows.length ? [{ title, rows }, ...nestedGroups] : nestedGroups;
}
