package fakerm

import (
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/yarngate/yarngate/internal/native"
)

// Node is a node's report, for any release.
func Node(address, state string) native.Doc {
	host, portText, _ := net.SplitHostPort(address)
	port, _ := strconv.Atoi(portText)
	return native.Doc{
		"nodeId": native.Doc{"host": host, "port": port}, "httpAddress": address, "rackName": "/default-rack",
		"used": size(0, 0), "capability": size(65536, 64), "numContainers": 0, "node_state": state,
		"health_report": "fine", "last_health_report_time": 1,
		"node_health_status": native.Doc{
			"is_node_healthy":         true,
			"health_report":           "fine",
			"last_health_report_time": 1,
		},
	}
}

func (rm *RM) nodes(call Call) native.Doc {
	// Java drops a state that it does not know, which the Doc shows as a number.
	states := slices.DeleteFunc(call.Request.Each("nodeStates", ""), func(state string) bool { return state[0] != 'N' })
	if rm.scheduler.NoNodes || len(states) > 0 && !slices.Contains(states, "NS_RUNNING") {
		return nil
	}
	node := Node(rm.Address, "NS_RUNNING")
	node["httpAddress"] = strings.TrimPrefix(rm.Web, "http://") // so the node has the RM's /conf
	return native.Doc{"nodeReports": []native.Doc{node}}
}
