package yarn

import "github.com/yarngate/yarngate/schemas/yarnpb"

// AttributesOf returns what a node reports, by PREFIX/NAME. It is nil if there is nothing.
func AttributesOf(report *yarnpb.NodeReport) map[string]string {
	var attributes map[string]string
	for _, attribute := range report.GetNodeAttributes() {
		if attributes == nil {
			attributes = map[string]string{}
		}
		key := attribute.GetAttributeKey()
		attributes[key.GetAttributePrefix()+"/"+key.GetAttributeName()] = attribute.GetAttributeValue()
	}
	return attributes
}
