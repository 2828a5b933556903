CREATE TABLE public.yarngate_applications (
    id_timestamp bigint NOT NULL,
    id_number integer NOT NULL,
    version bigint NOT NULL,
    written_by xid8 DEFAULT pg_current_xact_id() NOT NULL,
    ended timestamp with time zone,
    ended_here boolean NOT NULL,
    record text NOT NULL,
    body bytea
);
CREATE TABLE public.yarngate_lease (
    single boolean DEFAULT true NOT NULL,
    holder text NOT NULL,
    reach integer NOT NULL,
    expires timestamp with time zone NOT NULL,
    CONSTRAINT yarngate_lease_single_check CHECK (single)
);
CREATE TABLE public.yarngate_meta (
    single boolean DEFAULT true NOT NULL,
    format integer NOT NULL,
    admin_token text NOT NULL,
    id_timestamp bigint DEFAULT 0 NOT NULL,
    id_number integer NOT NULL,
    CONSTRAINT yarngate_meta_single_check CHECK (single)
);
CREATE TABLE public.yarngate_notes (
    key text NOT NULL,
    value text NOT NULL,
    expires timestamp with time zone NOT NULL
);
INSERT INTO public.yarngate_applications VALUES (1700000000000, 1, 3, '727', NULL, false, '{"version":3,"changed":"2026-01-02T03:04:05.000006Z","stage":"queued","cluster":"prod","digest":"AQID","user":"alice","name":"word count","queue":"etl","type":"SPARK","tags":["a","b"],"label":"gpu","last":{"state":7,"final_status":2,"diagnostics":"why","attempt":1,"rpc_port":2,"host":"h","tracking_url":"u","start_time":4,"finish_time":5},"submitted":3,"view_acl":"bob viewers","modify_acl":" admins","placed":"the only one","warning":"a warning","pending":{"dialect":2,"login":"alice","proven":true,"size":4,"accepted":"2026-01-02T03:04:05.000006Z","answer_by":"2026-01-02T03:04:05.000006Z","eligible":["prod"],"waits":"it is full","awaited":["new"],"likeness":9223372036854775809,"trace":"00-trace"}}', '\x626f6479');
INSERT INTO public.yarngate_applications VALUES (1700000000000, 2, 3, '728', NULL, false, '{"version":3,"changed":"2026-01-02T03:04:05.000006Z","stage":"sent","cluster":"prod","digest":"AQID","user":"alice","name":"word count","queue":"etl","type":"SPARK","tags":["a","b"],"label":"gpu","last":{"state":7,"final_status":2,"diagnostics":"why","attempt":1,"rpc_port":2,"host":"h","tracking_url":"u","start_time":4,"finish_time":5},"submitted":3,"view_acl":"bob viewers","modify_acl":" admins","placed":"the only one","warning":"a warning","pending":{"dialect":4,"login":"alice@REALM","real_user":"oozie","proven":true,"size":4,"unmanaged":true,"accepted":"2026-01-02T03:04:05.000006Z","answer_by":"2026-01-02T03:04:05.000006Z","eligible":["prod"],"waits":"it is full","awaited":["new"],"likeness":9223372036854775809,"burned":["old"],"trace":"00-trace","sends":2,"sent_at":"2026-01-02T03:04:05.000006Z","rm_timestamp":6,"rm_keeps_jobs":true,"held":true,"asked":true}}', '\x626f6479');
INSERT INTO public.yarngate_applications VALUES (1700000000000, 3, 3, '729', NULL, false, '{"version":3,"changed":"2026-01-02T03:04:05.000006Z","stage":"saved","cluster":"prod","digest":"AQID","user":"alice","name":"word count","queue":"etl","type":"SPARK","tags":["a","b"],"label":"gpu","last":{"state":7,"final_status":2,"diagnostics":"why","attempt":1,"rpc_port":2,"host":"h","tracking_url":"u","start_time":4,"finish_time":5},"submitted":3,"view_acl":"bob viewers","modify_acl":" admins","placed":"the only one","warning":"a warning"}', NULL);
INSERT INTO public.yarngate_applications VALUES (1700000000000, 4, 3, '730', '2026-01-02 03:04:05.000006+00', true, '{"version":3,"changed":"2026-01-02T03:04:05.000006Z","stage":"ended","cluster":"prod","digest":"AQID","user":"alice","name":"word count","queue":"etl","type":"SPARK","tags":["a","b"],"label":"gpu","last":{"state":7,"final_status":2,"diagnostics":"why","attempt":1,"rpc_port":2,"host":"h","tracking_url":"u","start_time":4,"finish_time":5},"submitted":3,"view_acl":"bob viewers","modify_acl":" admins","placed":"the only one","warning":"a warning","refusal":{"class":"a.B","message":"no","told":true},"kill":"killed","ended_here":true}', NULL);
INSERT INTO public.yarngate_meta VALUES (true, 1, 'a-token-only-for-tests', 1798561874157, 7473782);
INSERT INTO public.yarngate_notes VALUES ('reservation_1_0001', '"prod"', '2200-01-01 00:00:00+00');
ALTER TABLE ONLY public.yarngate_applications
    ADD CONSTRAINT yarngate_applications_pkey PRIMARY KEY (id_timestamp, id_number);
ALTER TABLE ONLY public.yarngate_lease
    ADD CONSTRAINT yarngate_lease_pkey PRIMARY KEY (single);
ALTER TABLE ONLY public.yarngate_meta
    ADD CONSTRAINT yarngate_meta_pkey PRIMARY KEY (single);
ALTER TABLE ONLY public.yarngate_notes
    ADD CONSTRAINT yarngate_notes_pkey PRIMARY KEY (key);
CREATE INDEX yarngate_applications_ended ON public.yarngate_applications USING btree (ended);
CREATE INDEX yarngate_applications_ended_here ON public.yarngate_applications USING btree (ended) WHERE ended_here;
CREATE INDEX yarngate_applications_written_by ON public.yarngate_applications USING btree (written_by);
