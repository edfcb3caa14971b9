terraform import ebb_api_key.website apiKeys/website
