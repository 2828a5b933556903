package hadoop

import "context"

// ListJobsAsHadoop1 runs `hadoop job -list` of release 1.2.1 against an address, and returns what it printed.
func ListJobsAsHadoop1(ctx context.Context, dir, address string) (string, error) {
	lib, err := fetch(ctx, "hadoop-1.2.1", []string{"org.apache.hadoop:hadoop-core:1.2.1"})
	if err != nil {
		return "", err
	}
	err = writeConf(dir, "WARN",
		map[string]Settings{"mapred-site.xml": {"mapred.job.tracker": address}})
	if err != nil {
		return "", err
	}
	// It is meant to fail.
	output, _ := java(dir, []string{lib}, quickStart, "org.apache.hadoop.mapred.JobClient", "-list").CombinedOutput()
	return string(output), nil
}
