terraform import ebb_secret.hf projects/default/secrets/hugging-face
