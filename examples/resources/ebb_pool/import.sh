terraform import ebb_pool.basement pools/basement
