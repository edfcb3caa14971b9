terraform import ebb_project.ml projects/ml
