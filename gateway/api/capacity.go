package api

import "time"

// Capacity is a cluster's queues, a page of its nodes, and how it has been used.
type Capacity struct {
	Queues     []ClusterQueue `json:"queues"`      // the leaves, by path
	Nodes      []Node         `json:"nodes"`       // those that are not live first, and then by host
	TotalNodes int            `json:"total_nodes"` // of all pages
	History    []Usage        `json:"history"`     // the last hour, on this replica
}

// A ClusterQueue is a leaf queue of a cluster's scheduler.
type ClusterQueue struct {
	Path     string  `json:"path"`
	Stopped  bool    `json:"stopped,omitempty"`
	Running  int     `json:"running"`             // jobs
	Accepted int     `json:"accepted"`            // jobs that have yet to start
	MaxJobs  int     `json:"max_jobs,omitempty"`  // if that is known
	UsedMB   *int64  `json:"used_mb,omitempty"`   // if its RM tells
	MaxShare float64 `json:"max_share,omitempty"` // of the cluster's memory, from 0 to 1, if that is known
}

// A Node is one NodeManager.
type Node struct {
	Host         string `json:"host"`
	Rack         string `json:"rack"`
	Label        string `json:"label,omitempty"`
	Live         bool   `json:"live"` // otherwise it is lost or unhealthy
	MemoryMB     int64  `json:"memory_mb"`
	FreeMemoryMB int64  `json:"free_memory_mb"`
	VCores       int64  `json:"vcores"`
}

// A Usage is one point of a cluster's charts.
type Usage struct {
	Time     time.Time `json:"time"`
	Queued   int       `json:"queued"` // jobs that wait for it in the gateway
	Up       bool      `json:"up"`     // otherwise the rest is not known
	MemoryMB int64     `json:"memory_mb"`
	UsedMB   int64     `json:"used_mb"`
	Running  int       `json:"running"`
	Accepted int       `json:"accepted"`
}
