// What the overview shows until a model is deployed.

import { h } from './dom.js';

const configuration = `terraform {
  required_providers {
    ebb = { source = "ebb-serving/ebb" }
  }
}

resource "ebb_model" "hello" {
  name = "hello"
  container = { # any server that listens on $AIP_HTTP_PORT
    command = ["/path/to/server"]
  }
}

resource "ebb_endpoint" "hello" {
  name = "hello"
}

resource "ebb_deployed_model" "hello" {
  endpoint = ebb_endpoint.hello.id
  model    = ebb_model.hello.version_name
}`;

// A block that scrolls must be reachable by keyboard.
const block = (text) => h('pre', { tabindex: 0 }, text);

export const welcome = () => h('section.card', { id: 'welcome' },
  h('div',
    h('h1', 'Deploy your first model'),
    h('p.muted', 'Nothing is deployed in the projects that this token can see. Terraform makes the changes, and they show here as they happen.'),
    h('ol',
      h('li', 'Point Terraform at this controller, with an admin token:',
        block(`export EBB_ADDRESS=${location.origin}\nexport EBB_TOKEN=$(cat ~/.ebb/admin-token)`)),
      h('li', 'In your clone of Ebb, apply the example, a small model that tells languages apart and scales to zero:',
        block('make install\ncd examples/quickstart\nterraform init && terraform apply')),
      h('li', 'Call it:',
        block(`curl "$(terraform output -raw url):predict" \\\n  -H "Authorization: Bearer $EBB_TOKEN" \\\n  -d '{"instances": ["La marée descend"]}'`)))),
  h('div', { id: 'own' }, h('h2', 'Or start from a server of your own'), block(configuration)));
