// The server spells times in the course's zone. This spells them again in the browser's.

const HALF_A_YEAR_MS = 183 * 24 * 3600 * 1000;
const DAY_AND_TIME = { weekday: "short", month: "short", day: "numeric", hour: "numeric", minute: "2-digit", timeZoneName: "short" };

export function localise(root) {
  for (const time of root.querySelectorAll("time[datetime]")) {
    const moment = new Date(time.dateTime);
    const isExact = time.hasAttribute("data-exact");
    const year = isExact || Math.abs(moment - Date.now()) > HALF_A_YEAR_MS ? "numeric" : undefined;
    time.textContent = moment.toLocaleString(undefined, { ...DAY_AND_TIME, year, second: isExact ? "2-digit" : undefined });
  }
  return root;
}

export function nameTheZone(note) {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  note.textContent = `Times are in your device's time zone, ${zone.replaceAll("_", " ")}.`;
}
