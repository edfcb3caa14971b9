// Numbers, times and names, as people read them.

const significant = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const cents = new Intl.NumberFormat('en', { minimumFractionDigits: 2, maximumFractionDigits: 2 });

export const number = (n = 0) => (n >= 1000 ? whole : significant).format(n);

// Prices are in whatever currency the pool's author had in mind, so there is no symbol.
export const money = (n = 0) => (n > 0 && n < 0.01 ? n.toPrecision(1) : cents.format(n));

export const count = (n, noun) => `${whole.format(n)} ${noun}${n === 1 ? '' : 's'}`;

export function duration(s) {
  const parts = (big, bigUnit, small, smallUnit) => `${Math.floor(big)} ${bigUnit}${small >= 1 ? ` ${Math.floor(small)} ${smallUnit}` : ''}`;
  if (s <= 0) return '0';
  if (s < 0.9995) return `${number(s < 0.01 ? +(s * 1000).toFixed(1) : Math.round(s * 1000))} ms`;
  if (s < 60) return `${+s.toFixed(s < 10 ? 2 : 0)} s`;
  if (s < 3600) return parts(s / 60, 'min', s % 60, 's');
  if (s < 86400) return parts(s / 3600, 'h', (s % 3600) / 60, 'min');
  return parts(s / 86400, 'd', (s % 86400) / 3600, 'h');
}

const units = { h: 3600, m: 60, s: 1, ms: 1e-3, µs: 1e-6, ns: 1e-9 };

// seconds reads a Go duration, such as "1m30s".
export const seconds = (text = '') => [...text.matchAll(/([\d.]+)([a-zµ]+)/g)].reduce((sum, [, n, unit]) => sum + n * units[unit], 0);

// apart is the time from one of the controller's timestamps to another, so the browser's clock may be wrong.
export const apart = (from, to) => duration(Math.max(Math.round((Date.parse(to) - Date.parse(from)) / 1000), 1));

const minutes = new Intl.DateTimeFormat(undefined, { hour: '2-digit', minute: '2-digit', hourCycle: 'h23' });
const exact = new Intl.DateTimeFormat(undefined, { hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' });
const days = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });

export const clock = (time, withSeconds = true) => (withSeconds ? exact : minutes).format(new Date(time));

// moment names the day only if it is not today.
export function moment(time) {
  const day = days.format(new Date(time));
  return day === days.format(new Date()) ? clock(time) : `${day}, ${clock(time)}`;
}

export const id = (name) => name.slice(name.lastIndexOf('/') + 1);
export const project = (name) => name.split('/')[1];

// sentence capitalises only a plain word, because the controller's text may start with a metric's name.
export const sentence = (text) => text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).replace(/[^.!?]$/, '$&.');

// plain takes out colour and cursor codes, which mean nothing outside a terminal.
export const plain = (text) => text.replace(/\x1b\[[0-9;?]*[a-zA-Z]/g, '');

export const sum = (items, value) => items.reduce((total, item) => total + (value(item) ?? 0), 0);
