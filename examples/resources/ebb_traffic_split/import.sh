terraform import ebb_traffic_split.chat projects/default/locations/local/endpoints/chat
