# Its revision gives a deployment the settings that another workspace keeps. An edit there shows in the next plan here.
data "ebb_autoscaling_spec" "office_hours" {
  name = "office-hours"
}
