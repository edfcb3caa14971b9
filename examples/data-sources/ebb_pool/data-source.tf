data "ebb_pool" "basement" {
  name = "basement"
}
