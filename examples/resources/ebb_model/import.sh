terraform import ebb_model.chat projects/default/locations/local/models/chat
