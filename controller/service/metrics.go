package service

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ebb-serving/terraform-provider-ebb/controller/store"
)

// scrapePatience is below Prometheus' own, so that the other metrics still arrive when the database does not answer.
const scrapePatience = 3 * time.Second

var (
	storeUpMetric         = prometheus.NewDesc("ebb_store_up", "1 if the database could be read for this scrape. Pools and quotas are absent if not.", nil, nil)
	poolReplicasMetric    = prometheus.NewDesc("ebb_pool_replicas", "Replicas that hold a place in a pool.", []string{"pool", "kind"}, nil)
	poolMaxMetric         = prometheus.NewDesc("ebb_pool_max_replicas", "A pool's max_replicas. Absent if it has none.", []string{"pool", "kind"}, nil)
	poolVCPUsMetric       = prometheus.NewDesc("ebb_pool_vcpus", "The vCPUs that a pool's replicas hold.", []string{"pool", "kind"}, nil)
	poolAcceleratorMetric = prometheus.NewDesc("ebb_pool_accelerators", "The GPUs and TPU chips that a pool's replicas hold.", []string{"pool", "kind"}, nil)
	quotaUsedMetric       = prometheus.NewDesc("ebb_quota_used", "How much of a limit is held, in vCPUs or accelerators.", []string{"project", "resource"}, nil)
	quotaLimitMetric      = prometheus.NewDesc("ebb_quota_limit", "A limit of a project's quota.", []string{"project", "resource"}, nil)
)

// Collector returns the metrics of the pools and quotas of every project, which are read at each scrape.
func (s *Service) Collector() prometheus.Collector {
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
		}
		ctx, cancel := context.WithTimeout(context.Background(), scrapePatience)
		defer cancel()
		all, err := store.View(ctx, s.Store, func(tx *store.Tx) (all inventory, _ error) {
			var errs [3]error
			all.replicas, errs[0] = store.Replicas.List(tx, "")
			all.quotas, errs[1] = store.Quotas.List(tx, "")
			all.pools, errs[2] = store.Pools.List(tx, "")
			return all, errors.Join(errs[:]...)
		})
		if err != nil {
			gauge(storeUpMetric, 0)
			return
		}
		gauge(storeUpMetric, 1)
		for _, p := range all.summarisePools() {
			labels := []string{p.Name.ID(), string(p.Kind)}
			gauge(poolReplicasMetric, float64(p.Replicas), labels...)
			gauge(poolVCPUsMetric, p.VCPUs, labels...)
			gauge(poolAcceleratorMetric, p.GPUs, labels...)
			if p.MaxReplicas > 0 {
				gauge(poolMaxMetric, float64(p.MaxReplicas), labels...)
			}
		}
		for _, q := range all.quotaUse() {
			gauge(quotaUsedMetric, q.Used, q.Project, q.Resource)
			gauge(quotaLimitMetric, q.Limit, q.Project, q.Resource)
		}
	})
}
