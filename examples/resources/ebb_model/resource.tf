resource "ebb_model" "chat" {
  name         = "chat"
  artifact_uri = "file:///srv/models/chat"
  container = {
    command       = ["vllm", "serve", "$(AIP_STORAGE_URI)"]
    args          = ["--host", "127.0.0.1", "--port", "$(AIP_HTTP_PORT)", "--served-model-name", "chat"]
    env           = { HF_HUB_OFFLINE = "1" }
    health_route  = "/health"
    predict_route = "/v1/completions"
    openai_base   = "/v1"
  }
}
