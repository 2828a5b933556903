package gateway

import (
	"slices"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/httpapi"
	"github.com/yarngate/yarngate/schemas"
)

// Normalize says what a cluster would grant, from a folder of its Hadoop settings and its release alone.
func Normalize(hadoopConf, release string, request api.Ask) (*api.Answer, error) {
	ask, err := httpapi.ReadAsk(request)
	if err != nil {
		return nil, err
	}
	schema, err := schemas.Embedded().Find(release)
	if err != nil {
		return nil, err
	}
	in, err := cluster.LocalInputs(config.Cluster{HadoopConf: hadoopConf}, schema)
	if err != nil {
		return nil, err
	}
	snapshot, err := cache.Build(in)
	if err != nil {
		return nil, err
	}
	answer := ask.Answer(snapshot, snapshot.Model(), snapshot.Normalize)
	answer.Cluster = hadoopConf
	if schema.Has(schemas.NodeBoundMaximum) {
		answer.Assumed = append(slices.Clip(answer.Assumed),
			"some node is as large as the maximum; the largest live node caps it")
	}
	return &answer, nil
}
