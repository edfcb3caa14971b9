terraform import ebb_endpoint.chat projects/default/locations/local/endpoints/chat
