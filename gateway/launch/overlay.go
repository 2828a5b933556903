package launch

import (
	"encoding/xml"
	"maps"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// OverlayFile is a file that every Hadoop still loads and hardly any job has. On Java's boot class path, with its
// keys final, it overrides the job's settings of those keys and hides none of the job's files.
const OverlayFile = "hadoop-site.xml"

// OverlayFolder holds that file, within the container's own folder.
const OverlayFolder = ".yarngate"

// An Overlay is a set of Hadoop's keys that an AM is made to use.
type Overlay map[string]string

// XML is the content of [OverlayFile]. It includes the file at path own, if that is given and there.
func (o Overlay) XML(own string) string {
	var text strings.Builder
	write := func(before, content, after string) {
		text.WriteString(before)
		_ = xml.EscapeText(&text, []byte(content)) // a Builder never fails
		text.WriteString(after)
	}
	text.WriteString(`<configuration xmlns:xi="http://www.w3.org/2001/XInclude">`)
	for _, key := range slices.Sorted(maps.Keys(o)) {
		write("<property><name>", key, "</name>")
		write("<value>", o[key], "</value><final>true</final></property>")
	}
	if own != "" {
		write(`<xi:include href="`, own, `"><xi:fallback/></xi:include>`)
	}
	return text.String() + "</configuration>"
}

// Apply has the container write the overlay before its command runs.
func (o Overlay) Apply(c *yarnpb.ContainerLaunchContext) {
	const folder, here = OverlayFolder, "@HERE@"
	own := ""
	if HasResource(c, OverlayFile) {
		own = "file://" + here + "/" + OverlayFile
	}
	content := strings.Replace(Quote(o.XML(own)), here, `'"$PWD"'`, 1)
	Wrap(c, "mkdir -p "+folder+" && printf %s "+content+" >"+folder+"/"+OverlayFile+
		` && JAVA_TOOL_OPTIONS="-Xbootclasspath/a:$PWD/`+folder+` $JAVA_TOOL_OPTIONS" exec`)
}
