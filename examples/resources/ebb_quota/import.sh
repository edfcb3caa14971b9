terraform import ebb_quota.ml projects/ml/quota
