// Signing in, and showing the page that the address names.

import { get, session } from './api.js';
import { showDeployment } from './deployment.js';
import { h } from './dom.js';
import { clock, sentence } from './format.js';
import { showOverview } from './overview.js';
import { panel } from './parts.js';

const main = document.querySelector('main');
const [connection, caller, theme, signOut] = ['connection', 'caller', 'theme', 'sign-out'].map((id) => document.getElementById(id));

// Strict, because it becomes the path of a request that carries the token.
const deploymentAddress = /^#\/(projects\/[\w-]+\/locations\/[\w-]+\/endpoints\/[\w-]+\/deployedModels\/\d+)$/;

let page = new AbortController();

async function route() {
  page.abort();
  page = new AbortController();
  const { signal } = page;
  if (location.hash.startsWith('#token=')) {
    session.signIn(new URLSearchParams(location.hash.slice(1)).get('token'));
    history.replaceState(null, '', '#/');
  }
  document.title = 'Ebb';
  document.body.classList.remove('stale');
  connection.replaceChildren();
  caller.replaceChildren();
  main.replaceChildren();
  signOut.hidden = !session.token;
  if (!session.token) return askForToken();
  if (!/^[!-~]+$/.test(session.token)) return askForToken('That is not a token: one has no spaces, and only ASCII characters.');

  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  const name = deploymentAddress.exec(location.hash)?.[1];
  get('caller', signal).then(introduce, () => {}); // the page's own requests report a failure
  try {
    await (name ? showDeployment(main, name, signal, reporter()) : showOverview(main, signal, reporter()));
  } catch (refusal) {
    if (!signal.aborted) explain(refusal, name);
  }
}

function introduce({ name, grants }) {
  const roles = grants.map((g) => (g.project === '*' ? g.role : `${g.role} of ${g.project}`));
  caller.textContent = `${name} · ${roles.join(', ')}`;
}

// reporter returns a function that says whether the figures on the page are current.
function reporter() {
  let heard;
  return (error) => {
    if (!error) heard = new Date();
    const text = error ? `${error.status ? sentence(error.message) : 'No answer from the controller.'} Trying again${heard ? `; this is as of ${clock(heard)}` : ''}.` : '';
    if (connection.textContent !== text) connection.textContent = text;
    document.body.classList.toggle('stale', Boolean(error));
  };
}

function explain(refusal, deployment) {
  if (refusal.status === 401) return askForToken('The controller does not accept that token. It may be mistyped, expired or revoked.');
  const back = deployment && h('p', h('a', { href: '#/' }, 'Back to the overview'));
  main.replaceChildren(refusal.status === 403
    ? panel('This token may not see that', h('p', sentence(refusal.message)), h('p.muted', 'Sign out, and sign in with one that has the viewer role or a higher one.'), back)
    : panel('It is not there', h('p', sentence(refusal.message)), h('p.muted', 'It may have been undeployed, or replaced.'), back));
}

function askForToken(problem) {
  session.signOut();
  signOut.hidden = true;
  // It has no name, so that no submission of the form could put it in an address.
  const input = h('input', { id: 'token', type: 'password', required: true, autocomplete: 'off', 'aria-describedby': 'token-help' });
  const onsubmit = (event) => {
    event.preventDefault();
    session.signIn(input.value.trim());
    route();
  };
  main.replaceChildren(panel('Sign in',
    problem && h('p.notice.bad', { role: 'alert' }, problem),
    h('form', { onsubmit }, h('label', { for: 'token' }, 'Token'), input, h('button.primary', 'Sign in')),
    h('p.muted.small', { id: 'token-help' }, 'Use an API key with the viewer role, or the admin token in ', h('code', '~/.ebb/admin-token'),
      '. It is kept until this tab closes.')));
  input.focus();
}

const themes = ['auto', 'light', 'dark'];

function setTheme(name) {
  localStorage.setItem('theme', name);
  document.documentElement.dataset.theme = name;
  theme.textContent = `Theme: ${name}`;
}

theme.onclick = () => setTheme(themes[(themes.indexOf(localStorage.getItem('theme')) + 1) % themes.length]);
signOut.onclick = () => {
  session.signOut();
  route();
};
addEventListener('hashchange', route);
addEventListener('keydown', (event) => {
  const search = document.querySelector('input[type=search]');
  if (event.key === '/' && search && !event.target.matches('input')) {
    event.preventDefault();
    search.focus();
  }
});
setTheme(localStorage.getItem('theme') ?? 'auto');
route();
